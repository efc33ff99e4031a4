"""`Preprocessor`: converts any table to a matrix of finite numbers, by rules learnt only from the training rows.

Scikit-learn's imputer, scaler and one-hot encoder take five times as long on 1,000 rows: longer than most fits.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.containers import as_features, is_sparse
from .._data.encoding import EncodedFeatures, encode, encode_like
from .._data.inputs import guessed_features
from .._data.limits import MAX_MAGNITUDE
from .._data.reading import read_like
from .._data.schema import GAUSSIAN, align

MAX_TREE_CATEGORIES = 100  # of one column; a tree separates one category per node, so rare ones only add depth
_MAX_DENSE_INDICATOR_COUNT = 500
_MAX_SCALED_MAGNITUDE = 1e30  # trees compute in float32


class Preprocessor:
    """Centers and scales numeric columns, imputes their medians, and one-hot encodes categorical and text columns.

    A missing category has its own indicator, and a category that training never saw counts as missing. Each word of a
    text column has an indicator. A sparse matrix is only scaled, so that it stays sparse.
    """

    def __init__(self, for_trees: bool, may_be_sparse: bool = True) -> None:
        """`for_trees` makes the scaling robust to outliers. `may_be_sparse` allows a sparse result for a dense table.

        With `for_trees`, or without `may_be_sparse`, a column keeps its MAX_TREE_CATEGORIES most frequent categories.
        """
        self._for_trees = for_trees
        self._may_be_sparse = may_be_sparse

    def fit_transform(self, X: Any) -> Any:
        features, self._conversions = guessed_features(X)
        encoded = encode(features)
        self._schema = encoded.schema
        self._is_sparse = is_sparse(encoded.features)
        if self._is_sparse:
            max_magnitudes = abs(_to_finite_csr(encoded.features)).max(axis=0).toarray().ravel()
            self._scales = np.where(max_magnitudes > 0, max_magnitudes, 1.0)
        else:
            encoded.refuse_extremes(slice(0, encoded.size), MAX_MAGNITUDE)
            self._fit_numbers(get_numeric_matrix(encoded))
            self._fit_indicators(encoded)
        return self._build_matrix(encoded)

    def transform(self, X: Any) -> Any:
        features = read_like(align(as_features(X), self._schema), self._schema, self._conversions)
        # A column of Python objects is numeric if its training rows had no strings, so new strings count as missing.
        return self._build_matrix(encode_like(features, self._schema, lenient=range(len(self._schema.kinds))))

    def _fit_numbers(self, numbers: np.ndarray) -> None:
        self._centers = _compute_medians(numbers)
        deviations = np.nan_to_num(numbers - self._centers)  # 0 for a missing value, which is imputed
        if self._for_trees:
            # Trees treat values within 1e-7 as equal, so an outlier must not set the scale.
            distances = np.abs(deviations)
            scales = _compute_medians(np.where(distances > 0, distances, np.nan))
        else:
            scales = deviations.std(axis=0)
        self._scales = np.where(scales > 0, scales, np.inf)  # a constant column becomes 0, in new rows too

    def _fit_indicators(self, encoded: EncodedFeatures) -> None:
        """Assign an indicator column to each category and word that is kept. Any other code maps to -1."""
        _, codes, first_codes = _list_code_occurrences(encoded)
        code_counts = np.bincount(codes, minlength=first_codes[-1])
        if self._for_trees or not self._may_be_sparse:
            for column in np.flatnonzero(np.diff(first_codes) > MAX_TREE_CATEGORIES):
                column_counts = code_counts[first_codes[column] : first_codes[column + 1]]  # a view
                rare_codes = np.argsort(-column_counts, kind="stable")[MAX_TREE_CATEGORIES:]
                column_counts[rare_codes] = 0
        self._indicator_count = int(np.count_nonzero(code_counts))
        self._indicator_of_code = np.where(code_counts > 0, np.cumsum(code_counts > 0) - 1, -1)

    def _build_matrix(self, encoded: EncodedFeatures) -> Any:
        if self._is_sparse:
            matrix = _to_finite_csr(encoded.features)
            matrix.data = _clip_magnitudes(matrix.data / self._scales[matrix.indices])
            return _with_int32_indices(matrix)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (get_numeric_matrix(encoded) - self._centers) / self._scales
        numbers = np.where(np.isnan(scaled), 0, _clip_magnitudes(scaled))
        return self._append_indicators(numbers, encoded) if self._indicator_count else numbers

    def _append_indicators(self, numbers: np.ndarray, encoded: EncodedFeatures) -> Any:
        occurrences = _list_code_occurrences(encoded)
        indicators = self._indicator_of_code[occurrences.codes]
        is_kept = indicators >= 0
        rows = occurrences.rows[is_kept]
        columns = indicators[is_kept]
        shape = encoded.size, self._indicator_count
        if self._indicator_count > _MAX_DENSE_INDICATOR_COUNT and self._may_be_sparse:
            one_hot = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)
            return _with_int32_indices(sparse.hstack([sparse.csr_array(numbers), one_hot], format="csr"))
        one_hot = np.zeros(shape)
        one_hot[rows, columns] = 1
        return np.hstack([numbers, one_hot])


class _CodeOccurrences(NamedTuple):
    """Each row's categories and distinct words. The codes of words follow those of categories."""

    rows: np.ndarray  # (occurrence_count,)
    codes: np.ndarray  # (occurrence_count,)
    first_codes: np.ndarray  # of each categorical or text column, and then the number of codes


def _list_code_occurrences(encoded: EncodedFeatures) -> _CodeOccurrences:
    rows = np.arange(encoded.size).repeat(encoded.codes.shape[1])
    first_codes = encoded.schema.first_codes
    if encoded.words is None:
        return _CodeOccurrences(rows, encoded.codes.ravel(), first_codes)
    word_rows, word_codes = encoded.words.nonzero()
    word_offset = first_codes[-1]
    return _CodeOccurrences(
        rows=np.append(rows, word_rows),
        codes=np.append(encoded.codes, word_offset + word_codes),
        first_codes=np.append(first_codes, word_offset + encoded.schema.first_words[1:]),
    )


def get_numeric_matrix(encoded: EncodedFeatures) -> np.ndarray:
    """Return the numeric columns as a C-ordered float64 array, with NaN for a missing value."""
    if not len(encoded.schema.positions[GAUSSIAN]):
        return np.empty((encoded.size, 0))
    return np.asarray(encoded.measurements(slice(0, encoded.size)), np.float64, order="C")


def _compute_medians(numbers: np.ndarray) -> np.ndarray:
    """Return each column's upper median, ignoring NaN, or 0 if it is all NaN.

    `np.nanmedian` takes ten times as long on a small table.
    """
    observed_counts = np.count_nonzero(~np.isnan(numbers), axis=0)
    return np.nan_to_num(np.sort(numbers, axis=0)[observed_counts // 2, np.arange(numbers.shape[1])])


def _clip_magnitudes(values: np.ndarray) -> np.ndarray:
    return np.clip(values, -_MAX_SCALED_MAGNITUDE, _MAX_SCALED_MAGNITUDE)


def _to_finite_csr(matrix: Any) -> Any:
    """Return a float64 CSR copy in which NaN is 0, and an infinity is the largest finite value of its sign."""
    matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    np.nan_to_num(matrix.data, copy=False)
    return matrix


def _with_int32_indices(matrix: Any) -> Any:
    """Convert the indices of a CSR matrix in place, because trees reject 64-bit indices, and return it."""
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
    return matrix
