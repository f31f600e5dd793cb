"""GluonTS's DeepAR, through its estimator and its predictor."""

from unittest import mock

import numpy as np
from gluonts.dataset.common import ListDataset
from gluonts.mx import DeepAREstimator, Trainer
from gluonts.mx.distribution import StudentT
from gluonts.mx.trainer.callback import TrainingHistory

from ecosystem.workload import Seeded, Workload


def _deepar(forecast):
    hours, rng = np.arange(400), np.random.default_rng(0)
    series = [10 + size * np.sin(hours * np.pi / 12) + rng.random(400) for size in (2, 5)]
    data = ListDataset([{"start": "2020-01-01", "target": values} for values in series], "H")

    def fit(start_from=None):
        history = TrainingHistory()
        trainer = Trainer(
            epochs=1,
            num_batches_per_epoch=3,
            init=Seeded(),
            callbacks=[history],
            add_default_callbacks=False,
        )
        estimator = DeepAREstimator("H", prediction_length=12, dropout_rate=0, trainer=trainer)
        if start_from is not None:
            estimator.create_training_network = lambda: start_from
        np.random.seed(0)  # for the choice of windows
        return estimator.train_model(data), np.array(history.loss_history)

    trained, _ = fit()

    net = trained.trained_net
    return Workload(net, lambda: forecast(trained.predictor, data), lambda: fit(net)[1])


def deepar():
    """Each draw is a fixed point of its distribution, so that the paths can be compared."""

    def fixed_draw(student, **options):
        return student.mu + student.sigma / student.nu

    def forecast(predictor, data):
        with mock.patch.object(StudentT, "sample", fixed_draw):
            return {"paths": np.array([item.samples for item in predictor.predict(data)])}

    return _deepar(forecast)


def deepar_sampling():
    def forecast(predictor, data):
        forecasts = predictor.predict(data, num_samples=2000)
        quartiles = [[item.quantile(q) for q in (0.25, 0.5, 0.75)] for item in forecasts]
        return {"quartiles of samples": np.array(quartiles)}

    return _deepar(forecast)
