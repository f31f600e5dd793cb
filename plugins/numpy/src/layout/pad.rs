//! `pad`.

use remx_sdk::params::{ParamValue, ToAttr};
use remx_sdk::prelude::*;
use remx_tensor_spec::Literal;
use remx_tensor_spec::pad::Border;

/// A tuple of tuples. A plain tuple is its only row.
struct Widths(Vec<Vec<usize>>);

impl ToAttr for Widths {
    fn to_attr(&self) -> String {
        self.0.to_attr()
    }
}

impl ParamValue for Widths {
    fn parse(text: &str) -> Option<Self> {
        if let Some(row) = Vec::parse(text) {
            return Some(Self(vec![row]));
        }
        let rows = text.trim().strip_prefix(['(', '['])?.strip_suffix([')', ']'])?;
        let mut depth = 0;
        let rows = rows.split(|character| {
            depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
            character == ',' && depth == 0
        });
        rows.filter(|row| !row.trim().is_empty()).map(Vec::parse).collect::<Option<_>>().map(Self)
    }

    fn type_name() -> String {
        "tuple of <Shape(tuple)>".into()
    }

    fn expected() -> String {
        "for each axis a pair of integers that are not negative".into()
    }
}

impl Widths {
    /// As in NumPy, one row serves every axis, and one number both ends.
    fn for_rank(&self, rank: usize) -> Result<Vec<[usize; 2]>> {
        let count = self.0.len();
        ensure!(count == 1 || count == rank, "pad_width has {count} pairs for {rank} axes");
        let pair = |row: &Vec<usize>| match row[..] {
            [both] => Ok([both; 2]),
            [before, after] => Ok([before, after]),
            _ => bail!("pad_width holds {}, which is no pair", Tuple(row)),
        };
        self.0.iter().cycle().take(rank).map(pair).collect()
    }
}

#[derive(Choice)]
enum Mode {
    Constant,
    Edge,
    Maximum,
    Minimum,
    Reflect,
    Symmetric,
}

#[derive(Params)]
struct Pad {
    /// For each axis, the border's width before it and after it.
    pad_width: Widths,
    /// What the border holds: `constant_value`, the nearest element, the largest or smallest along
    /// the axis, or a mirror image without or with the outermost element.
    #[param(default = "constant")]
    mode: Mode,
    /// The border's value in the mode `constant`.
    #[param(default = 0)]
    constant_value: Literal,
    /// Only `even`, a plain mirror image, is implemented.
    #[param(default = "even")]
    reflect_type: String,
}

/// Adds a border around an array.
#[operator(name = "_npi_pad")]
fn pad(pad: &Pad, data: Value) -> Result<Value> {
    let kind = &pad.reflect_type;
    ensure!(kind == "even", "reflect_type '{kind}' is not implemented, only 'even'");
    let border = match pad.mode {
        Mode::Constant => Border::Constant(pad.constant_value),
        Mode::Edge => Border::Edge,
        Mode::Maximum => Border::Maximum,
        Mode::Minimum => Border::Minimum,
        Mode::Reflect => Border::Reflect,
        Mode::Symmetric => Border::Symmetric,
    };
    border.around(data, &pad.pad_width.for_rank(data.shape().len())?)
}
