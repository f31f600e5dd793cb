//! Leaves out the pixels that nothing reads.
//!
//! A pointwise convolution with a stride reads only every so many pixels. If all readers of an image
//! do, the convolution that makes it takes over the stride, as at the end of a ResNet's stages.

use num_integer::gcd;
use remx_nn_spec::Axis;
use remx_passes::{Entry, Graph, Node};
use remx_sdk::{Result, Spec};

use super::layers::FusedLayer;

/// Larger steps are not passed on, so that their products stay small.
const LONGEST_STEP: usize = 64;

/// For each spatial axis, the distance between the pixels that are read. A missing axis has 1.
type Steps = [usize; 2];
const EVERY_PIXEL: Steps = [1; 2];
/// Every step divides it.
const UNREAD: Steps = [0; 2];

/// The axes of a convolution's window, and the place of its addend among the inputs.
fn window(node: &Node) -> Option<(Vec<Axis>, Option<usize>)> {
    let layer = FusedLayer::of(node)?;
    let axes = layer.convolution?.0.axes().ok()?;
    let addend = layer.addend.then(|| node.inputs.len() - 1);
    axes.iter().all(|axis| axis.stride <= LONGEST_STEP).then_some((axes, addend))
}

/// For each node, the steps between the pixels that are to be made.
fn plan(graph: &Graph) -> Vec<Steps> {
    let mut steps = vec![UNREAD; graph.nodes().len()];
    let mut made = vec![EVERY_PIXEL; graph.nodes().len()];
    graph.outputs.iter().for_each(|result| steps[result.node.0] = EVERY_PIXEL);
    for (id, node) in graph.nodes().iter().enumerate().rev() {
        let mut reads = vec![EVERY_PIXEL; node.inputs.len()];
        if let Some((axes, addend)) = window(node) {
            let own = steps[id].map(|step| step.max(1));
            made[id] = own;
            for (index, axis) in axes.iter().enumerate() {
                let step = axis.stride * own[index];
                if axis.kernel == 1 && axis.pad == 0 && step <= LONGEST_STEP {
                    reads[0][index] = step;
                }
            }
            addend.into_iter().for_each(|addend| reads[addend] = own);
        }
        for (source, read) in node.inputs.iter().map(|input| input.node.0).zip(reads) {
            steps[source] = [0, 1].map(|axis| gcd(steps[source][axis], read[axis]));
        }
    }
    made
}

fn sampled(image: &Spec, steps: Steps) -> Spec {
    let mut shape = image.shape().to_vec();
    let channels = shape.len() - 1;
    shape[1..channels].iter_mut().zip(steps).for_each(|(size, step)| *size = size.div_ceil(step));
    Spec::new(&shape, image.dtype())
}

/// Adds a node that copies every so many pixels.
fn sample(graph: &mut Graph, image: Entry, steps: Steps) -> Entry {
    if steps == EVERY_PIXEL {
        return image;
    }
    let spec = graph.spec(image);
    let axes = spec.shape().len() - 1;
    let slice = Node::new("slice", "")
        .with_attr("begin", vec![0usize; axes])
        .with_attr("end", &spec.shape()[..axes])
        .with_attr("step", &[1, steps[0], steps[1]][..axes]);
    graph.add(slice.with_inputs([image]).with_outputs([sampled(&spec, steps)])).into()
}

/// The images must have the channels last.
pub fn skip_unread_pixels(graph: &mut Graph) -> Result<()> {
    let made = plan(graph);
    if made.iter().all(|&steps| steps == EVERY_PIXEL) {
        return Ok(());
    }
    for id in graph.ids() {
        let Some((axes, addend)) = window(&graph[id]) else { continue };
        let (own, given) = (made[id.0], made[graph[id].inputs[0].node.0]);
        let strides = axes.iter().enumerate().map(|(i, axis)| axis.stride * own[i] / given[i]);
        let mut node = graph[id].clone().with_attr("stride", strides.collect::<Vec<_>>());
        if let Some(addend) = addend.map(|index| &mut node.inputs[index]) {
            *addend =
                sample(graph, *addend, [0, 1].map(|axis| own[axis] / made[addend.node.0][axis]));
        }
        graph[id] = node.with_outputs([sampled(&graph.spec(id), own)]);
    }
    graph.tidy()
}
