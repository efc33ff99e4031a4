"""A slow reference implementation of naive Bayes, written from its definition. It imports nothing from foldwise.

Each `score_<kind>` function takes training `values` with their labels `y`, and returns the log-likelihood of each of
`queries` under each of `classes`, with shape (query_count, class_count). A missing query value scores 0.
"""

import math
import re

import numpy as np

BIN_COUNT = 64  # of a kernel column's grid
TIE_TOLERANCE = 1e-9  # between joint log-likelihoods


def is_missing(value):
    return value is None or value != value


def compute_log(x):
    """Return the natural logarithm of `x`, or -inf for 0."""
    return math.log(x) if x > 0 else -math.inf


def select_class_values(values, y, label):
    """Return the non-missing `values` of the rows whose class is `label`."""
    return [value for value, row_label in zip(values, y, strict=True) if row_label == label and not is_missing(value)]


def score_gaussian(values, y, classes, queries, variance_prior):
    """Shrink each class's variance toward the pooled variance, which has the weight of `variance_prior` rows.

    A constant column scores 0. A class with no values gets the mean and the variance of the whole column.
    """
    values_by_class = [np.array(select_class_values(values, y, label)) for label in classes]
    observed = np.concatenate(values_by_class)
    scores = np.zeros((len(queries), len(classes)))
    if len(set(observed)) < 2:
        return scores

    origin = observed[0]  # subtracted from every value, so that a large offset costs no precision
    shifted_by_class = [class_values - origin for class_values in values_by_class]
    sums_of_squares = [((shifted - shifted.mean()) ** 2).sum() if len(shifted) else 0 for shifted in shifted_by_class]
    pooled_variance = sum(sums_of_squares) / len(observed)
    total_variance = (observed - origin).var()
    for k, shifted in enumerate(shifted_by_class):
        if len(shifted):
            mean = shifted.mean()
            variance = (sums_of_squares[k] + variance_prior * pooled_variance) / (len(shifted) + variance_prior)
            variance += 1e-9 * total_variance
        else:
            mean = (observed - origin).mean()
            variance = total_variance
        for i, query in enumerate(queries):
            if not is_missing(query):
                scores[i, k] = -0.5 * math.log(2 * math.pi * variance) - (query - origin - mean) ** 2 / (2 * variance)
    return scores


def score_categorical(values, y, classes, queries, alpha, categories=None):
    """Add `alpha` to each count. `categories` defaults to those in `values`, and any other category scores 0."""
    categories = categories or {value for value in values if not is_missing(value)}
    scores = np.zeros((len(queries), len(classes)))
    for k, label in enumerate(classes):
        class_values = select_class_values(values, y, label)
        total = len(class_values) + alpha * len(categories)
        for i, query in enumerate(queries):
            if not is_missing(query) and query in categories:
                probability = (class_values.count(query) + alpha) / total if total else 1 / len(categories)
                scores[i, k] = compute_log(probability)
    return scores


def binarize_values(values):
    return [None if is_missing(value) else value > 0 for value in values]


def score_bernoulli(values, y, classes, queries, alpha):
    return score_categorical(binarize_values(values), y, classes, binarize_values(queries), alpha, {False, True})


def score_multinomial(values, y, classes, queries, alpha):
    """Score all the count columns together: `values` and `queries` are two-dimensional. A missing count is 0."""
    values = np.nan_to_num(values.astype(float))
    queries = np.nan_to_num(queries.astype(float))
    scores = np.zeros((len(queries), len(classes)))
    for k, label in enumerate(classes):
        counts = values[y == label].sum(axis=0) + alpha
        probabilities = counts / counts.sum() if counts.sum() else np.full(len(counts), 1 / len(counts))
        for i, query in enumerate(queries):
            terms = zip(query, probabilities, strict=True)
            scores[i, k] = sum(count * compute_log(probability) for count, probability in terms if count)
    return scores


def score_complement(values, y, classes, queries, alpha):
    """Score each class by the negated multinomial score of all the other classes together."""
    return np.column_stack([-score_multinomial(values, y != label, [True], queries, alpha) for label in classes])


def score_poisson(values, y, classes, queries, alpha):
    """Shrink each class's rate toward the overall rate, which has the weight of `alpha` rows.

    The term -log(query!) is omitted, since it is equal for all classes. A column of zeros scores 0.
    """
    values = values.astype(float)
    scores = np.zeros((len(queries), len(classes)))
    if not np.nansum(values):
        return scores

    overall_rate = np.nanmean(values)
    for k, label in enumerate(classes):
        class_values = values[(y == label) & ~np.isnan(values)]
        total_weight = len(class_values) + alpha
        rate = (class_values.sum() + alpha * overall_rate) / total_weight if total_weight else overall_rate
        for i, query in enumerate(queries.astype(float)):
            if not is_missing(query):
                scores[i, k] = query * compute_log(rate) - rate if query else -rate
    return scores


def tokenize_text(text):
    return [] if is_missing(text) else re.findall(r"\b\w\w+\b", text.lower())


def count_tokens(texts, vocabulary):
    """Return the document-term matrix, with shape (len(texts), len(vocabulary))."""
    return np.array([[tokens.count(token) for token in vocabulary] for tokens in map(tokenize_text, texts)])


def score_text(values, y, classes, queries, alpha):
    """Score the counts of the tokens that occur in `values` as multinomial columns."""
    vocabulary = sorted({token for text in values for token in tokenize_text(text)})
    if not vocabulary:
        return np.zeros((len(queries), len(classes)))
    return score_multinomial(count_tokens(values, vocabulary), y, classes, count_tokens(queries, vocabulary), alpha)


def compute_bin_edges(values):
    """Return the BIN_COUNT - 1 quantiles that divide the non-missing `values` into bins of equal frequency."""
    sorted_values = sorted(value for value in values if not is_missing(value)) or [0]
    return np.array([sorted_values[i * len(sorted_values) // BIN_COUNT] for i in range(1, BIN_COUNT)])


def find_bins(edges, value):
    """Return the range of bins that `value` lies in. It has several bins if `value` equals several `edges`."""
    first_bin = np.sum(edges < value)
    last_bin = np.sum(edges <= value)
    if last_bin > first_bin + 1:
        return range(first_bin, last_bin + 1)
    return range(first_bin, first_bin + 1)


def reflect_bins(bins):
    """Reflect the indices that are outside the grid at its nearer end."""
    bins = np.where(bins < 0, -1 - bins, bins)
    return np.where(bins >= BIN_COUNT, 2 * BIN_COUNT - 1 - bins, bins)


def score_kernel(values, y, classes, queries, alpha, grid_values):
    """Smooth each class's histogram with a Gaussian kernel, and mix it with `alpha` rows of a uniform density.

    The bins are quantiles of `grid_values`. The density is relative to the uniform one, so its mean is 1.
    """
    edges = compute_bin_edges(grid_values)
    observed_count = sum(not is_missing(value) for value in values)
    bandwidth = 13 * max(observed_count, 1) ** -0.3  # in bins
    radius = int(3 * bandwidth)
    offsets = np.arange(-radius, radius + 1)
    kernel_weights = np.exp(-((offsets / bandwidth) ** 2) / 2)
    kernel_weights /= kernel_weights.sum()

    scores = np.zeros((len(queries), len(classes)))
    for k, label in enumerate(classes):
        class_values = select_class_values(values, y, label)
        smoothed_counts = np.zeros(BIN_COUNT)
        for value in class_values:
            bins = find_bins(edges, value)
            center_bin = (bins[0] + bins[-1]) // 2
            np.add.at(smoothed_counts, reflect_bins(center_bin + offsets), kernel_weights)
        total = len(class_values) + alpha
        density = BIN_COUNT * smoothed_counts / total + max(alpha / total, 1e-9) if total else np.ones(BIN_COUNT)
        for i, query in enumerate(queries):
            if not is_missing(query):
                scores[i, k] = compute_log(density[find_bins(edges, query)].mean())
    return scores


def compute_log_priors(y, classes, priors):
    """Return the log of the normalized `priors`, or else of the class frequencies. A class with no rows gets -inf."""
    class_counts = np.array([np.sum(y == label) for label in classes], float)
    weights = class_counts if priors is None else np.where(class_counts > 0, priors, 0)
    return np.array([compute_log(weight / weights.sum()) for weight in weights])


def predict_joint_log_proba(
    X, y, kinds, queries, classes=None, alpha=1.0, variance_prior=1.0, priors=None, grid_rows=None
):
    """Return log P(class) + log P(query | class), with shape (query_count, class_count).

    `X`, `queries` and `grid_rows` are two-dimensional arrays, and `kinds` lists the kind of each of their columns.
    `grid_rows` sets the bins of kernel columns, and defaults to `X`. A query that is impossible under every class gets
    the log priors.
    """
    if classes is None:
        classes = sorted(set(y))
    if grid_rows is None:
        grid_rows = X
    log_priors = compute_log_priors(y, classes, priors)
    scores = np.tile(log_priors, (len(queries), 1))
    for j, kind in enumerate(kinds):
        if kind == "gaussian":
            scores += score_gaussian(X[:, j], y, classes, queries[:, j], variance_prior)
        elif kind == "categorical":
            scores += score_categorical(X[:, j], y, classes, queries[:, j], alpha)
        elif kind == "kernel":
            scores += score_kernel(X[:, j], y, classes, queries[:, j], alpha, grid_rows[:, j])
        elif kind == "poisson":
            scores += score_poisson(X[:, j], y, classes, queries[:, j], alpha)
        elif kind == "text":
            scores += score_text(X[:, j], y, classes, queries[:, j], alpha)
        elif kind == "bernoulli":
            scores += score_bernoulli(X[:, j], y, classes, queries[:, j], alpha)
    for count_kind, score_counts in ("multinomial", score_multinomial), ("complement", score_complement):
        columns = [j for j, kind in enumerate(kinds) if kind == count_kind]
        if columns:
            scores += score_counts(X[:, columns], y, classes, queries[:, columns], alpha)
    scores[scores.max(axis=1) == -math.inf] = log_priors
    return scores


def predict_classes(X, y, kinds, queries, priors=None, **options):
    """Return each query's most probable class, or the first of those that tie. With `priors`, labels are 0, 1, ..."""
    classes = sorted(set(y)) if priors is None else list(range(len(priors)))
    scores = predict_joint_log_proba(X, y, kinds, queries, classes, priors=priors, **options)
    is_best = scores >= scores.max(axis=1, keepdims=True) - TIE_TOLERANCE
    return np.array(classes)[is_best.argmax(axis=1)]


def count_split_errors(X, y, kinds, splits, **options):
    """Refit on each of `splits`, and return its number of misclassified test rows. All of `X` sets the kernel bins."""
    error_counts = []
    for train_rows, test_rows in splits:
        if len(test_rows):
            y_pred = predict_classes(X[train_rows], y[train_rows], kinds, X[test_rows], grid_rows=X, **options)
            error_counts.append(int(np.sum(y_pred != y[test_rows])))
        else:
            error_counts.append(0)
    return error_counts
