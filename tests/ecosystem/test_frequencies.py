"""GluonTS takes the frequencies that its scripts were written with."""

import numpy as np
import pytest
from gluonts.dataset.common import ListDataset
from gluonts.evaluation import Evaluator, make_evaluation_predictions
from gluonts.mx import DeepAREstimator, Trainer

SPELLINGS = {"1H": "h", "5T": "5min", "30S": "30s", "M": "M", "Q": "Q-DEC", "A-JUN": "Y-JUN"}


@pytest.mark.parametrize("old", SPELLINGS)
def test_training_and_evaluation(old):
    data = ListDataset([{"start": "2020-01-01", "target": 5 + np.sin(np.arange(60))}], old)
    assert data[0]["start"].freqstr == SPELLINGS[old]
    trainer = Trainer(epochs=1, num_batches_per_epoch=1)
    predictor = DeepAREstimator(old, prediction_length=2, num_cells=4, trainer=trainer).train(data)
    forecasts, series = make_evaluation_predictions(data, predictor, num_samples=4)
    assert np.isfinite(Evaluator(num_workers=0)(series, forecasts)[0]["MSE"])
