"""Least squares, ridge, logistic regression and linear discriminant analysis, fitted to many splits at once.

| Module | Job |
|---|---|
| `learner` | builds the shortcut for a task, and verifies it against the scikit-learn estimator |
| `translation` | maps an estimator to a solver and its options |
| `solver_learner` | predicts splits with a solver, and refits those whose solution is unreliable |
| `solvers`, `logistic` | compute each split's coefficients |
| `matrix` | holds the data as one matrix, and computes each split's training statistics |
| `kernels`, `lbfgs` | the compiled loops |
"""
