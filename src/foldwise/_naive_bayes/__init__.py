"""Naive Bayes for columns of mixed kinds, built on additive sufficient statistics.

    encoded features -> blocks -> sufficient statistics -> parameters -> scores -> predictions

- A *kind* is a likelihood family, such as Gaussian or categorical. `kinds/` has one module for each.
- A *block* holds the values of the columns of one kind, in the form that its kernels read.
- The *statistics* are unsmoothed counts and moments per class. Those of disjoint rows add, so threads, batches, merged
  models and cross-validation folds all use one operation.
- The *parameters* are the smoothed statistics, laid out for scoring. Smoothing comes last, so scikit-learn's naive
  Bayes classes need only other smoothing settings.
- A row's *score* for a class is its joint log likelihood: the log prior plus one term for each observed value.

`spec` allocates these arrays and `kernels` computes them. `estimator` is the public class, and the only module that
imports scikit-learn. `learner` connects the model to resampling, through `fused/`, `weighted` or `streaming`.
"""
