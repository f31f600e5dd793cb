//! The packed functions through which the frontend calls `zeros` and `tensordot`.

use remx_sdk::arrays::{Array, invoke_recorded};
use remx_sdk::function::Packed;
use remx_sdk::prelude::*;

register!(|offers| {
    offers.function("_npi.zeros", zeros);
    offers.function("_npi.tensordot", tensordot);
});

/// An integer or a tuple of them, as a parameter.
fn integers(name: &str, value: &Packed) -> Result<String> {
    let items = match value {
        Packed::Tuple(items) => items,
        single => std::slice::from_ref(single),
    };
    let integer = |item: &Packed| match item {
        Packed::Int(number) => Ok(*number),
        _ => bail!("{name} must be an integer or a tuple of integers"),
    };
    Ok(Tuple(&items.iter().map(integer).collect::<Result<Vec<_>>>()?).to_string())
}

fn text<'a>(name: &str, value: &'a Packed, default: &'a str) -> Result<&'a str> {
    match value {
        Packed::Text(text) => Ok(text),
        Packed::Null => Ok(default),
        _ => bail!("{name} must be a string or None"),
    }
}

fn call(operator: &str, attrs: &[(&str, &str)], inputs: &[&Array]) -> Result<Packed> {
    let result = invoke_recorded(operator, attrs, inputs, &[])?.into_iter().next();
    result.map(Packed::Array).ok_or_else(|| error!("{operator} has no output"))
}

fn zeros(arguments: &[Packed]) -> Result<Packed> {
    let [shape, dtype, device] = arguments else { bail!("it takes a shape, a dtype and a ctx") };
    let (dtype, device) = (text("dtype", dtype, "float32")?, text("ctx", device, "")?);
    let shape = integers("shape", shape)?;
    call("_npi_zeros", &[("shape", &shape), ("dtype", dtype), ("ctx", device)], &[])
}

fn tensordot(arguments: &[Packed]) -> Result<Packed> {
    let [Packed::Array(a), Packed::Array(b), axes] = arguments else {
        bail!("it takes two arrays and axes");
    };
    match axes {
        Packed::Int(count) => {
            call("_npi_tensordot_int_axes", &[("axes", &count.to_string())], &[a, b])
        }
        Packed::Tuple(pair) if pair.len() == 2 => {
            let (of_a, of_b) = (integers("axes[0]", &pair[0])?, integers("axes[1]", &pair[1])?);
            call("_npi_tensordot", &[("a_axes_summed", &of_a), ("b_axes_summed", &of_b)], &[a, b])
        }
        _ => bail!("axes must be an integer, or a pair with the axes of a and those of b"),
    }
}
