//! Describes one call of an operator as JSON, for exporters: its outputs, and what it is made of.

use remx_abi::{Attr, DType, Expression, Mode, Result, Spec, Traits, error, priority};
use serde_json::{Value as Json, json};

use super::{Graph, Op, recipe};
use crate::base::mode;
use crate::operator::Config;

/// Answers a request of `RemxDescribeCall`, which says what both hold. The call is one in prediction.
pub fn describe_call(request: &str) -> Result<String> {
    let request: Json = serde_json::from_str(request)
        .map_err(|error| error!("the request is not JSON: {error}"))?;
    let name = request["operator"].as_str().ok_or_else(|| error!("the request has no operator"))?;
    // A body may call internal operators, so those are found too.
    let slot = remx_registry::slot(name).ok_or_else(|| error!("there is no operator {name}"))?;
    let attrs = request["attrs"].as_object().into_iter().flatten().map(|(key, value)| {
        let value = value.as_str().ok_or_else(|| error!("the attribute {key} is not a string"))?;
        Ok((key.as_str(), value))
    });
    let list = |key: &str| request[key].as_array().into_iter().flatten();
    let inputs = list("inputs").map(read_spec).collect::<Result<Vec<_>>>()?;
    let given = list("outputs").map(|it| (!it.is_null()).then(|| read_spec(it)).transpose());
    let config = Config::from_user(slot, attrs.collect::<Result<Vec<_>>>()?, Some(inputs.len()))?;
    let mode = Mode::NONE.with(Mode::NUMPY, mode::is_numpy());
    let op = Op::new(config, mode, inputs, &given.collect::<Result<Vec<_>>>()?)?;
    describe(&op, request["lower"] == true).map(|answer| answer.to_string())
}

fn describe(op: &Op, lowers: bool) -> Result<Json> {
    let Config { operator, instance, attrs, visible, .. } = &*op.config;
    let mut answer = json!({
        "operator": operator.name,
        "is_users": operator.priority >= priority::USER,
        "is_random": op.contains(Traits::RANDOM),
        "is_deterministic": op.is_deterministic(),
        "attrs": write_attrs(attrs),
        "arguments": operator.schema.arguments.iter()
            .map(|it| [it.name.as_str(), it.type_info.as_str()]).collect::<Vec<_>>(),
        "outputs": op.outputs.iter().map(write_spec).collect::<Vec<_>>(),
        "visible": visible,
    });
    if op.config.has(Traits::EXPRESSION) {
        let dtypes: Vec<DType> = op.inputs.iter().map(Spec::dtype).collect();
        // SAFETY: the state belongs to the table.
        let formula = unsafe { operator.table.expression()(&instance.state, dtypes[..].into()) };
        answer["formula"] = write_formula(&formula.into_result()?);
    } else if let Some(body) = &op.body {
        answer["body"] = write_graph(&body.graph);
    } else if lowers
        && !op.config.has(Traits::READS_DATA)
        && let Some(lowering) = recipe::trace_lowering(op)?
    {
        answer["body"] = write_graph(&lowering.graph);
    }
    Ok(answer)
}

fn read_spec(spec: &Json) -> Result<Spec> {
    let length = |length: &Json| length.as_i64().and_then(|length| usize::try_from(length).ok());
    let shape: Option<Vec<usize>> =
        spec["shape"].as_array().and_then(|it| it.iter().map(length).collect());
    let dtype = spec["dtype"].as_str().and_then(DType::from_name);
    let (shape, dtype) =
        shape.zip(dtype).ok_or_else(|| error!("{spec} is not a shape with a dtype"))?;
    crate::array::checked_bytes(&shape, dtype)?;
    Ok(Spec::new(&shape, dtype))
}

fn write_spec(spec: &Spec) -> Json {
    json!({ "shape": spec.shape(), "dtype": spec.dtype().name() })
}

fn write_attrs(attrs: &[Attr]) -> Json {
    attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str())).collect()
}

fn write_formula(formula: &Expression) -> Json {
    let terms = formula.terms.iter().map(|term| {
        let count = term.primitive.arity();
        // JSON has no infinity or NaN, so a constant is text.
        json!({
            "primitive": term.primitive.name(),
            "operands": term.operands[..count],
            "input": term.operands[0],
            "constant": format!("{:?}", term.constant),
        })
    });
    json!({ "terms": terms.collect::<Vec<_>>(), "results": formula.results[..] })
}

fn write_graph(graph: &Graph) -> Json {
    let calls = graph.nodes.iter().filter_map(|node| {
        let config = &node.op()?.config;
        Some(json!({
            "operator": config.name(),
            "attrs": write_attrs(&config.attrs),
            "inputs": node.inputs,
            "outputs": node.outputs,
        }))
    });
    json!({
        "values": graph.specs.iter().map(write_spec).collect::<Vec<_>>(),
        "calls": calls.collect::<Vec<_>>(),
        "results": graph.outputs,
    })
}
