//! Leaves out the pixels that nothing reads.
//!
//! A pointwise convolution with a stride reads only every so many pixels. If all readers of an image
//! do, the convolution that makes it takes over the stride, as at the end of a ResNet's stages.

use num_integer::gcd;
use remx_nn_spec::Axis;
use remx_sdk::Spec;

use super::graph::{Graph, Node, Op, Value, attr};

/// Larger steps are not passed on, so that their products stay small.
const LONGEST_STEP: usize = 64;

/// For each spatial axis, the distance between the pixels that are read. A missing axis has 1.
type Steps = [usize; 2];
const EVERY_PIXEL: Steps = [1; 2];
/// Every step divides it.
const UNREAD: Steps = [0; 2];

/// The axes of a convolution's window, and the place of its addend among the inputs.
fn window(node: &Node) -> Option<(Vec<Axis>, Option<usize>)> {
    let Op::Layer(layer) = &node.op else { return None };
    let axes = layer.convolution.as_ref()?.window.axes().ok()?;
    let addend = layer.addend.then(|| node.inputs.len() - 1);
    axes.iter().all(|axis| axis.stride <= LONGEST_STEP).then_some((axes, addend))
}

/// For each value, the steps between the pixels that are to be made.
fn plan(graph: &Graph) -> Vec<Steps> {
    let mut steps = vec![UNREAD; graph.specs.len()];
    let mut made = vec![EVERY_PIXEL; graph.specs.len()];
    graph.flat.outputs.iter().for_each(|&value| steps[value] = EVERY_PIXEL);
    for node in graph.nodes.iter().rev() {
        let mut reads = vec![EVERY_PIXEL; node.inputs.len()];
        if let Some((axes, addend)) = window(node) {
            let own = steps[node.outputs[0]].map(|step| step.max(1));
            made[node.outputs[0]] = own;
            for (index, axis) in axes.iter().enumerate() {
                let step = axis.stride * own[index];
                if axis.kernel == 1 && axis.pad == 0 && step <= LONGEST_STEP {
                    reads[0][index] = step;
                }
            }
            addend.into_iter().for_each(|addend| reads[addend] = own);
        }
        for (&value, read) in node.inputs.iter().zip(reads) {
            steps[value] = [0, 1].map(|axis| gcd(steps[value][axis], read[axis]));
        }
    }
    made
}

fn sampled_shape(shape: &[usize], steps: Steps) -> Vec<usize> {
    let mut shape = shape.to_vec();
    let channels = shape.len() - 1;
    shape[1..channels].iter_mut().zip(steps).for_each(|(size, step)| *size = size.div_ceil(step));
    shape
}

/// Appends a node that copies every so many pixels.
fn sample(graph: &mut Graph, origin: usize, image: Value, steps: Steps) -> Value {
    if steps == EVERY_PIXEL {
        return image;
    }
    let shape = graph.shape(image).to_vec();
    let axes = shape.len() - 1;
    let attrs = vec![
        attr("begin", vec![0usize; axes]),
        attr("end", &shape[..axes]),
        attr("step", &[1, steps[0], steps[1]][..axes]),
    ];
    let sampled = graph.add_value(&sampled_shape(&shape, steps), graph.specs[image].dtype());
    graph.nodes.push(Node::new(origin, Op::Call("slice", attrs), vec![image], vec![sampled]));
    sampled
}

/// The images must have the channels last.
pub fn skip_unread_pixels(graph: &mut Graph) {
    let made = plan(graph);
    for mut node in std::mem::take(&mut graph.nodes) {
        if let Some((axes, addend)) = window(&node) {
            let (out, given) = (node.outputs[0], made[node.inputs[0]]);
            if let Op::Layer(layer) = &mut node.op
                && let Some(convolution) = &mut layer.convolution
            {
                let stride = |(i, axis): (usize, &Axis)| axis.stride * made[out][i] / given[i];
                convolution.window.stride = axes.iter().enumerate().map(stride).collect();
            }
            if let Some(addend) = addend.map(|index| &mut node.inputs[index]) {
                let steps = [0, 1].map(|axis| made[out][axis] / made[*addend][axis]);
                *addend = sample(graph, node.origin, *addend, steps);
            }
            let shape = sampled_shape(graph.shape(out), made[out]);
            graph.specs[out] = Spec::new(&shape, graph.specs[out].dtype());
        }
        graph.nodes.push(node);
    }
}
