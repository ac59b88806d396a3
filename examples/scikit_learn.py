"""scikit-learn's PCA and LDA, computed by any backend through `b.array_api`.

pip install scikit-learn
SCIPY_ARRAY_API=1 python examples/scikit_learn.py mlx
"""

import argparse
from typing import Any

import numpy as np
import sklearn
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import xbackend as xb

TRAINING = 1200


def classify_digits(xp: Any) -> tuple[Any, Any, float]:
    """The share of the variance in each of 30 components, the labels of the test images, and the accuracy."""
    images, labels = load_digits(return_X_y=True)
    x, y = xp.asarray(images.astype(np.float32)), xp.asarray(labels)
    with sklearn.config_context(array_api_dispatch=True):
        pca = PCA(30, svd_solver="full").fit(x[:TRAINING, :])
        lda = LinearDiscriminantAnalysis().fit(pca.transform(x[:TRAINING, :]), y[:TRAINING])
        guesses = lda.predict(pca.transform(x[TRAINING:, :]))
    return (
        pca.explained_variance_ratio_,
        guesses,
        float(xp.mean(xp.astype(guesses == y[TRAINING:], xp.float32))),
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Classify handwritten digits with scikit-learn.")
    parser.add_argument("backend", help="such as torch, mlx or paddle-cpu")
    xp = xb.get_backend(parser.parse_args(argv).backend).array_api
    shares, _, accuracy = classify_digits(xp)
    print(f"30 components keep {xp.sum(shares):.1%} of the variance, and LDA labels {accuracy:.1%} rightly")


if __name__ == "__main__":
    main()
