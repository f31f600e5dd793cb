use remx_sdk::prelude::*;

use crate::rules::product;

#[derive(Choice, Clone, Copy, PartialEq)]
enum Method {
    Nearest,
    Bilinear,
}

#[derive(Choice, Clone, Copy, PartialEq)]
enum Combination {
    Concat,
    Sum,
}

#[derive(Params)]
struct UpSampling {
    /// How many times higher and wider the first input becomes.
    #[param(min = 1, max = 1000)]
    scale: usize,
    /// Has no effect: `bilinear` has one filter for each channel.
    #[param(default = 0, name = "num_filter")]
    _num_filter: usize,
    /// `nearest` repeats elements. `bilinear` is a deconvolution with the second input as weight.
    sample_type: Method,
    /// How `nearest` combines several inputs: along the channels, or by adding.
    #[param(default = "concat")]
    multi_input_mode: Combination,
    /// The number of inputs. `nearest` brings all to the size of the first one's result.
    #[param(min = 1)]
    num_args: usize,
    /// Has no effect.
    #[param(default = 512, name = "workspace")]
    _workspace: u64,
}

impl UpSampling {
    fn kernel(&self) -> usize {
        2 * self.scale - self.scale % 2
    }
}

/// Repeats the elements of each image until it has this height and width.
fn enlarge(images: Value, height: usize, width: usize) -> Result<Value> {
    let [batch, channels, h, w] = images.shape()[..] else { bail!("data must have 4 dimensions") };
    let divides = h * w > 0 && height.is_multiple_of(h) && width.is_multiple_of(w);
    ensure!(divides, "an input of {h} by {w} does not divide the output of {height} by {width}");
    let rows = batch * channels * h;
    let repeated = images.reshape(&[rows, 1, w, 1]).broadcast_to(&[rows, height / h, w, width / w]);
    Ok(repeated.reshape(&[batch, channels, height, width]))
}

/// Enlarges images of the shape (batch, channels, height, width).
#[operator(name = "UpSampling", inputs = ["data[]: The images, or images and weight."], count = "num_args")]
impl Operator for UpSampling {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        if self.sample_type == Method::Bilinear {
            signature.set_inputs(["data", "weight"]);
            signature.variable_attr("weight", "__init__", r#"["bilinear", {}]"#);
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let mut out = shapes.rank(In(0), 4)?;
        if self.sample_type == Method::Bilinear {
            shapes.set(In(1), [out[1], 1, self.kernel() as i64, self.kernel() as i64])?;
        } else {
            for index in 1..self.num_args {
                let channels = shapes.rank(In(index), 4)?[1];
                out[0] = shapes.same_dim([(In(0), 0), (In(index), 0)])?;
                out[1] = match self.multi_input_mode {
                    Combination::Sum => shapes.same_dim([(In(0), 1), (In(index), 1)])?,
                    Combination::Concat if channels.min(out[1]) == UNKNOWN => UNKNOWN,
                    Combination::Concat => out[1] + channels,
                };
            }
        }
        for dim in &mut out[2..] {
            *dim = product(&[*dim, self.scale as i64])?;
        }
        shapes.set(Out(0), out)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (inputs, out) = (forward.inputs().iter().copied(), forward.output_spec(0)?.shape());
        if self.sample_type == Method::Bilinear {
            let call = op("Deconvolution").attr("num_filter", out[1]).attr("num_group", out[1]);
            let call = call.attr("kernel", [self.kernel(); 2]).attr("stride", [self.scale; 2]);
            return Ok(vec![call.attr("pad", [self.scale / 2; 2]).call(inputs)]);
        }
        let parts = inputs.map(|images| enlarge(images, out[2], out[3]));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        Ok(match self.multi_input_mode {
            Combination::Concat if parts.len() > 1 => {
                op("Concat").attr("num_args", parts.len()).attr("dim", 1).call_all(parts)
            }
            _ => parts.into_iter().reduce(|sum, part| sum + part).into_iter().collect(),
        })
    }
}
