"""Five quick tuning tasks with mixed spaces: `TASKS[name]` is a space and a loss to minimise.

Each loss is a deterministic function of its parameters, measured on held-out rows of a data set
that comes with scikit-learn. The ranges are wide enough to hold useless models.
"""

import sys
import warnings
from functools import cache
from pathlib import Path

import jax
from sklearn import datasets, metrics, preprocessing
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from jaxbo import Choice, Float, Int

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import digits

SCALERS = {
    "standard": preprocessing.StandardScaler,
    "minmax": preprocessing.MinMaxScaler,
    "robust": preprocessing.RobustScaler,
}


@cache
def halves(data, scaler):
    """Training inputs and targets, then validation inputs and targets."""
    x, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    x, x_valid, y, y_valid = train_test_split(x, y, test_size=0.5, random_state=0)
    scale = SCALERS[scaler]().fit(x).transform
    return scale(x), y, scale(x_valid), y_valid


def validate(model, data, output, metric, scaler="standard"):
    x, y, x_valid, y_valid = halves(data, scaler)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x, y)
    return metric(y_valid, getattr(model, output)(x_valid))


def network_digits(**params):
    """Error rate."""
    return 1 - float(digits.accuracy(jax.random.key(0), **params))


def svm_cancer(scaler, **params):
    """One minus the area under the ROC curve."""
    model = SVC(coef0=1.0, max_iter=10_000, **params)
    return 1 - validate(model, "breast_cancer", "decision_function", metrics.roc_auc_score, scaler)


def sgd_wine(scaler, **params):
    """Log loss."""
    model = SGDClassifier("log_loss", penalty="elasticnet", tol=None, random_state=0, **params)
    return validate(model, "wine", "predict_proba", metrics.log_loss, scaler)


def boosting_diabetes(**params):
    """Root mean squared error."""
    model = GradientBoostingRegressor(random_state=0, **params)
    return validate(model, "diabetes", "predict", metrics.root_mean_squared_error)


def ridge_diabetes(alpha, **params):
    """Root mean squared error."""
    model = make_pipeline(Nystroem(random_state=0, **params), Ridge(alpha))
    return validate(model, "diabetes", "predict", metrics.root_mean_squared_error)


SVM = {
    "C": Float(1e-3, 1e4, log=True),
    "gamma": Float(1e-5, 10.0, log=True),
    "kernel": Choice(["rbf", "poly", "sigmoid"]),
    "degree": Int(2, 5),
    "scaler": Choice(list(SCALERS)),
}
SGD = {
    "alpha": Float(1e-7, 1.0, log=True),
    "eta0": Float(1e-5, 1.0, log=True),
    "l1_ratio": Float(0.0, 1.0),
    "max_iter": Int(1, 200, log=True),
    "learning_rate": Choice(["constant", "invscaling", "optimal"]),
    "scaler": Choice(list(SCALERS)),
}
BOOSTING = {
    "learning_rate": Float(1e-3, 1.0, log=True),
    "n_estimators": Int(5, 60, log=True),
    "max_depth": Int(1, 8),
    "min_samples_leaf": Int(1, 64, log=True),
    "subsample": Float(0.2, 1.0),
    "max_features": Choice(["sqrt", 0.6, 1.0]),
}
RIDGE = {
    "alpha": Float(1e-6, 1e3, log=True),
    "gamma": Float(1e-5, 10.0, log=True),
    "n_components": Int(4, 128, log=True),
    "kernel": Choice(["rbf", "laplacian", "poly"]),
}
TASKS = {
    "network-digits": (digits.SPACE, network_digits),
    "svm-cancer": (SVM, svm_cancer),
    "sgd-wine": (SGD, sgd_wine),
    "boosting-diabetes": (BOOSTING, boosting_diabetes),
    "ridge-diabetes": (RIDGE, ridge_diabetes),
}
