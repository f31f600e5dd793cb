//! Calibration by the Kullback-Leibler divergence.

use remx_sdk::prelude::*;

/// What an empty bin is taken to hold, so that the divergence is finite.
const TRACE: f32 = 1e-4;

#[derive(Params)]
struct CalibrateEntropy {
    /// How many values the quantized numbers can take.
    #[param(default = 255, min = 1)]
    num_quantized_bins: usize,
}

/// Finds the threshold at which clipping and quantizing changes a distribution least.
#[operator(
    name = "_contrib_calibrate_entropy",
    inputs = [
        "hist: The counts in an odd number of bins, with zero in the middle one.",
        "hist_edges: The borders of the bins.",
    ],
    outputs = ["threshold", "divergence"],
)]
impl Operator for CalibrateEntropy {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let [bins, edges] = [0, 1].map(|i| Some(shapes.known(In(i))?.iter().product::<usize>()));
        if let Some((bins, edges)) = bins.zip(edges) {
            let wanted = self.num_quantized_bins;
            ensure!(bins % 2 == 1, "hist must have an odd number of bins, not {bins}");
            ensure!(edges == bins + 1, "hist has {bins} bins, but hist_edges {edges} borders");
            ensure!(wanted <= bins, "num_quantized_bins is {wanted}, but hist has {bins} bins");
        }
        shapes.set(Out(0), [1])?;
        shapes.set(Out(1), [1])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(In(0), DType::F32)?;
        types.all_same()
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (counts, edges) = (call.input_slice::<f32>(0), call.input_slice::<f32>(1));
        if let Some(bad) = counts.iter().find(|count| !(0.0..=f32::MAX).contains(*count)) {
            bail!("hist has {bad}, which is not a count");
        }
        // Each candidate cuts this many bins off both ends. The narrowest comes first.
        let most = counts.len() / 2 - self.num_quantized_bins / 2;
        let losses = parallel::map(most + 1, |index| self.loss(counts, most - index));
        let (mut best_cut, mut least) = (most, f32::MAX);
        for (index, loss) in losses.into_iter().enumerate() {
            if let Some(loss) = loss.filter(|&loss| loss < least) {
                (best_cut, least) = (most - index, loss);
            }
        }
        call.output_slice(0)[0] = edges[counts.len() - best_cut];
        call.output_slice(1)[0] = least;
        Ok(())
    }
}

impl CalibrateEntropy {
    /// The divergence of the clipped distribution from its coarse form, if there is one.
    fn loss(&self, counts: &[f32], cut: usize) -> Option<f32> {
        let (start, end) = (cut, counts.len() - cut);
        let mut clipped = counts[start..end].to_vec();
        clipped[0] += total(&counts[..start]);
        clipped[end - start - 1] += total(&counts[end..]);

        // MXNet counts the first bin among the outliers (`src/operator/quantization/calibrate.cc`).
        let mut coarse = counts[start..end].to_vec();
        coarse[0] = 0.0;
        let width = coarse.len() / self.num_quantized_bins;
        for level in 0..self.num_quantized_bins {
            let is_last = level + 1 == self.num_quantized_bins;
            let bins = level * width..if is_last { coarse.len() } else { (level + 1) * width };
            let filled = coarse[bins.clone()].iter().filter(|&&count| count != 0.0).count();
            let share = total(&coarse[bins.clone()]) / filled.max(1) as f32;
            bins.for_each(|bin| coarse[bin] = if clipped[bin] == 0.0 { 0.0 } else { share });
        }

        let pairs = probabilities(clipped)?.into_iter().zip(probabilities(coarse)?);
        Some(pairs.map(|(p, q)| p * (p / q).ln()).sum())
    }
}

fn total(counts: &[f32]) -> f32 {
    counts.iter().map(|&count| f64::from(count)).sum::<f64>() as f32
}

/// Positive shares that sum to 1. The filled bins give up what the empty ones get.
fn probabilities(mut counts: Vec<f32>) -> Option<Vec<f32>> {
    let empty = counts.iter().filter(|&&count| count == 0.0).count();
    let toll = TRACE * empty as f32 / (counts.len() - empty) as f32;
    counts.iter_mut().for_each(|count| *count += if *count == 0.0 { TRACE } else { -toll });
    let is_sound = empty < counts.len() && counts.iter().all(|&count| count > 0.0);
    let sum: f32 = counts.iter().sum();
    is_sound.then(|| counts.into_iter().map(|count| count / sum).collect())
}
