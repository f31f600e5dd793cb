//! `remx.function("total")(1, 2.5, (3, 4), array)`, and `"first"`, which returns its argument.

use remx_sdk::function::Packed;
use remx_sdk::prelude::*;

plugin!();
register!(|offers| {
    offers.function("total", |arguments| total(arguments).map(Packed::Float));
    offers.function("first", |arguments| copy(arguments.first().unwrap_or(&Packed::Null)));
});

fn total(values: &[Packed]) -> Result<f64> {
    let number = |value: &Packed| match value {
        Packed::Null => Ok(0.0),
        Packed::Int(number) => Ok(*number as f64),
        Packed::Float(number) => Ok(*number),
        Packed::Text(text) => text.parse().map_err(|_| error!("'{text}' is not a number")),
        Packed::Array(array) => Ok(array.to_vec::<f64>()?.iter().sum()),
        Packed::Tuple(items) => total(items),
        other => bail!("cannot add {other:?}"),
    };
    values.iter().map(number).sum()
}

fn copy(value: &Packed) -> Result<Packed> {
    Ok(match value {
        Packed::Int(number) => Packed::Int(*number),
        Packed::UInt(number) => Packed::UInt(*number),
        Packed::Float(number) => Packed::Float(*number),
        Packed::Text(text) => Packed::Text(text.clone()),
        Packed::Bytes(bytes) => Packed::Bytes(bytes.clone()),
        Packed::Array(array) => Packed::Array(array.alias()?),
        Packed::Tuple(items) => Packed::Tuple(items.iter().map(copy).collect::<Result<_>>()?),
        Packed::Opaque(opaque) => Packed::Opaque(*opaque),
        _ => Packed::Null,
    })
}
