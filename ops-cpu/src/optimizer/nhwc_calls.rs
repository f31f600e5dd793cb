//! The call that does an operator's work on NHWC images.

use remx_nn_spec::{self as spec, Layout};
use remx_passes::{Entry, Graph, Node, NodeId, VIEW};
use remx_sdk::expr::Formula;
use remx_sdk::optimizer::Traits;
use remx_sdk::{DType, axis_index};
use remx_tensor_spec::Strided;
use remx_tensor_spec::axes::Axes;
use remx_tensor_spec::parts::Concat;

use super::layers::FusedLayer;
use super::{f32_call, is_f32};
use crate::convolution;
use crate::kernels::convolution::{Case, Convolves};
use crate::kernels::group_norm::Normalizes;
use crate::kernels::pooling::windows;

/// When a node is better run in NHWC.
#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Always,
    /// One of its images has been made in NHWC alone.
    ImageIsOnlyNhwc,
    /// It is a gradient, and images of its result's shape have been in NHWC. Then its forward node
    /// ran in NHWC, and so will the gradients after it. That leaves eager calls as they are.
    ForwardWasNhwc,
}

pub struct NhwcCall {
    /// It has the old node's inputs, and no outputs yet.
    pub node: Node,
    /// The places of the inputs that are images, in order, and how many of the first outputs are.
    pub images: Vec<usize>,
    pub image_outputs: usize,
    pub when: When,
}

/// Of the node's images.
pub fn rank(graph: &Graph, id: NodeId) -> Option<usize> {
    let is_reduction = ["sum", "mean"].contains(&graph[id].op.as_str());
    Some(graph.shape(if is_reduction { *graph[id].inputs.first()? } else { id.into() })?.len())
}

/// Whether its call may be one that is [`When::Always`] made. All others follow such a call.
pub fn may_start(node: &Node) -> bool {
    node.op == "Deconvolution" || FusedLayer::of(node).is_some_and(|it| it.convolution.is_some())
}

pub fn of(graph: &Graph, id: NodeId, rank: usize) -> Option<NhwcCall> {
    let old = &graph[id];
    let call = |op: &str| Node::new(op, "").with_inputs(old.inputs.clone());
    let same = |op: &str| Node { attrs: old.attrs.clone(), ..call(op) };
    let pixel_sums = |divisor: usize| call("_cpu_pixel_sums").with_attr("divisor", divisor);
    let is_gradient = old.op.starts_with("_backward_");
    let when = if is_gradient { When::ForwardWasNhwc } else { When::ImageIsOnlyNhwc };
    let first = |count: usize, node, when| {
        Some(NhwcCall { node, images: (0..count).collect(), image_outputs: 1, when })
    };
    let all = old.inputs.len();
    if let Some(layer) = FusedLayer::of(old) {
        let images = [0].into_iter().chain(layer.addend.then(|| all - 1)).collect();
        return layer.convolution.map(|_| NhwcCall {
            node: old.clone(),
            images,
            image_outputs: 1,
            when: When::Always,
        });
    }
    if let Some(formula) = graph.f32_formula(id) {
        let node = Node::expression(&formula, old.inputs.clone());
        let images = (0..node.inputs.len()).collect();
        return Some(NhwcCall {
            node,
            images,
            image_outputs: old.outputs.len(),
            when: When::ImageIsOnlyNhwc,
        });
    }
    match old.op.as_str() {
        "_backward_Convolution" if convolves::<spec::Convolution>(graph, id, 1) => {
            first(2, same("_cpu_convolution_gradient"), when)
        }
        "_backward_Deconvolution" if convolves::<spec::Deconvolution>(graph, id, 1) => {
            first(2, same("_cpu_deconvolution_gradient"), when)
        }
        "Deconvolution" if convolves::<spec::Deconvolution>(graph, id, 0) => {
            first(1, same("_cpu_deconvolution"), When::Always)
        }
        "BatchNorm" | "_backward_BatchNorm" => {
            let params: spec::BatchNorm = f32_call(graph, id, &old.op)?;
            let axis = nhwc_axis(params.axis, rank)?;
            first(1 + usize::from(is_gradient), same(&old.op).with_attr("axis", axis), when)
        }
        "Pooling" | "_backward_Pooling" => {
            let params: spec::Pooling = f32_call(graph, id, &old.op)?;
            let data = graph.spec(if is_gradient { id.into() } else { old.inputs[0] });
            windows(&params, data.shape()).filter(|_| !Layout::has_channels_last(params.layout))?;
            let layout = [Layout::Nwc, Layout::Nhwc, Layout::Ndhwc][rank - 3];
            first(all, same(&old.op).with_attr("layout", layout), when)
        }
        "GroupNorm" | "_backward_GroupNorm" | "InstanceNorm" | "_backward_InstanceNorm" => {
            let eps = match old.op.ends_with("GroupNorm") {
                true => f32_call::<spec::GroupNorm>(graph, id, &old.op)?.eps(),
                false => f32_call::<spec::InstanceNorm>(graph, id, &old.op)?.eps(),
            };
            let op = if is_gradient { "_cpu_group_norm_gradient" } else { "_cpu_group_norm" };
            first(1 + usize::from(is_gradient), call(op).with_attr("eps", eps?), when)
        }
        "sum" | "mean" => {
            let axes: Axes = f32_call(graph, id, &old.op)?;
            let [_, false, ref pixels @ ..] = axes.reduced(rank).ok()?[..] else { return None };
            let count = graph.spec(old.inputs[0]).size() / graph.spec(id).size();
            let node = pixel_sums(if old.op == "mean" { count } else { 1 });
            let image_outputs = usize::from(axes.keepdims);
            (!pixels.contains(&false)).then_some(NhwcCall {
                node,
                images: vec![0],
                image_outputs,
                when,
            })
        }
        "_contrib_AdaptiveAvgPooling2D" => {
            first(1, pixel_sums(whole_plane(graph, id, [old.inputs[0], id.into()])?), when)
        }
        "_backward__contrib_AdaptiveAvgPooling2D" => {
            let plane = whole_plane(graph, id, [id.into(), old.inputs[0]])? as f64;
            let share = Formula::trace(&[DType::F32], |head| vec![head[0] / plane]);
            first(1, Node::expression(&share, old.inputs.clone()), when)
        }
        "Concat" => {
            let Concat { dim, .. } = old.call_of("Concat")?;
            first(all, call("Concat").with_attr("dim", nhwc_axis(dim, rank)?), when)
        }
        "_strided" => {
            let Strided { offset, dims, strides } = channel_slice(graph, id)?;
            let node = call("_strided").with_attr("offset", offset).with_attr("dims", dims);
            first(1, node.with_attr("strides", strides), when)
        }
        "add_n" if old.is_bundled() => first(all, same("add_n"), when),
        _ if old.traits().has(Traits::SAME_BYTES)
            && (all, old.outputs.len()) == (1, 1)
            && graph.shape(old.inputs[0]) == graph.shape(id) =>
        {
            first(1, call(VIEW), When::ImageIsOnlyNhwc)
        }
        _ => None,
    }
}

/// The pixels of each of the `images`, if the node has them all `pooled` into one.
fn whole_plane(graph: &Graph, id: NodeId, [images, pooled]: [Entry; 2]) -> Option<usize> {
    let plane = |entry| graph.spec(entry).shape()[2..].iter().product();
    let suits = graph[id].is_bundled() && graph.operands(id).all(|operand| is_f32(graph, operand));
    (suits && plane(pooled) == 1).then(|| plane(images))
}

fn nhwc_axis(axis: i32, rank: usize) -> Option<usize> {
    Some(match axis_index(axis, rank).ok()? {
        0 => 0,
        1 => rank - 1,
        axis => axis - 1,
    })
}

/// `data` is the place of that input.
fn convolves<P: Convolves>(graph: &Graph, id: NodeId, data: usize) -> bool {
    let params = f32_call::<P>(graph, id, &graph[id].op).zip(graph[id].inputs.get(data));
    params.is_some_and(|(params, &data)| {
        Case::new(&params, graph.spec(data).shape(), convolution::Layout::Nhwc).is_some()
    })
}

/// The same selection in NHWC, if the node takes a run of channels as the gradient of `Concat` does.
fn channel_slice(graph: &Graph, id: NodeId) -> Option<Strided> {
    let view: Strided = graph[id].call_of("_strided")?;
    let (whole, part) = (graph.shape(graph[id].inputs[0])?, graph.shape(id)?);
    let ([batch, channels, size @ ..], [_, count, ..]) = (&whole[..], &part[..]) else {
        return None;
    };
    let plane: usize = size.iter().product();
    let start = usize::try_from(view.offset).ok()?.checked_div(plane)?;
    let expected =
        Strided::whole(&[*batch, channels * plane]).narrowed(1, start * plane, count * plane);
    let suits =
        view == expected && start + count <= *channels && part[0] == *batch && part[2..] == *size;
    suits.then(|| Strided::whole(&[batch * plane, *channels]).narrowed(1, start, *count))
}
