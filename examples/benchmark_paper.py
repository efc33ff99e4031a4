"""A benchmark paper: compare four models on four scikit-learn data sets.

The script writes its tables and figures to the working directory.
"""

from pathlib import Path

from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_moons

import foldwise as fw

datasets = {
    "iris": load_iris(return_X_y=True),
    "wine": load_wine(return_X_y=True),
    "cancer": load_breast_cancer(return_X_y=True),
    "moons": make_moons(400, noise=0.25, random_state=0),
}
models = ["bayes", "lda", "tree", "knn"]
result = fw.benchmark(datasets, models, cv=fw.KFold(10, repeats=3), criteria="scalability", rng=0)
print(result)

Path("benchmark.tex").write_text(result.to_latex(), encoding="utf-8")
Path("benchmark.html").write_text(result.to_html(), encoding="utf-8")
result.plot().figure.savefig("ranks.pdf")
result.plot(figure="learning", dataset="cancer").figure.savefig("learning.pdf")
