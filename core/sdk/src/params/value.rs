//! The types that a parameter can have, in the spellings of MXNet's frontends.

use remx_abi::{DType, Device, DeviceKind, Tuple};

/// A value that can be passed as a parameter to another operator.
pub trait ToAttr {
    /// As Python would write it.
    fn to_attr(&self) -> String;
}

/// The type of a field of [`Params`](crate::Params).
pub trait ParamValue: ToAttr + Sized {
    /// The default of a field that states none.
    const IMPLIED_DEFAULT: Option<&'static str> = None;

    /// None if the text is no such value.
    fn parse(text: &str) -> Option<Self>;

    /// As the frontends know it.
    fn type_name() -> String;

    /// What an error says was expected.
    fn expected() -> String {
        Self::type_name()
    }

    /// The numbers that `min` and `max` apply to.
    fn numbers(&self) -> Vec<f64> {
        Vec::new()
    }

    /// As it stands after `default=` in the type string.
    fn show_default(&self) -> String {
        format!("'{}'", self.to_attr())
    }
}

/// `{'a', 'b'}`. The order sets the values of the C++ frontend's enumerations.
pub fn choices_type_name(names: &[&str]) -> String {
    let mut names = names.to_vec();
    names.sort_unstable();
    format!("{{'{}'}}", names.join("', '"))
}

/// Removes the `np.int64(...)` that NumPy 2 puts around the items of a tuple.
fn bare(text: &str) -> &str {
    let text = text.trim();
    let inner = text.strip_prefix("np.").and_then(|rest| rest.strip_suffix(')')?.split_once('('));
    inner.map_or(text, |(_, number)| number)
}

/// C's `%.*g`.
fn significant(value: f64, digits: usize) -> String {
    let scientific = format!("{value:.0$e}", digits - 1);
    let Some((mantissa, exponent)) = scientific.split_once('e') else { return scientific };
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let trim = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    if exponent < -4 || exponent >= digits as i32 {
        format!("{}e{exponent:+03}", trim(mantissa))
    } else {
        trim(&format!("{value:.0$}", (digits as i32 - 1 - exponent) as usize))
    }
}

macro_rules! displayed {
    ($($type:ty),*) => {$(
        impl ToAttr for $type {
            fn to_attr(&self) -> String {
                self.to_string()
            }
        }
    )*};
}
displayed!(i32, u32, i64, u64, usize, f32, f64, bool, str, String, DType, Device);

impl<T: ToAttr + ?Sized> ToAttr for &T {
    fn to_attr(&self) -> String {
        (**self).to_attr()
    }
}

impl<T: ToAttr> ToAttr for Option<T> {
    fn to_attr(&self) -> String {
        self.as_ref().map_or("None".into(), T::to_attr)
    }
}

impl<T: ToAttr> ToAttr for [T] {
    fn to_attr(&self) -> String {
        Tuple(&self.iter().map(T::to_attr).collect::<Vec<_>>()).to_string()
    }
}

impl<T: ToAttr> ToAttr for Vec<T> {
    fn to_attr(&self) -> String {
        self.as_slice().to_attr()
    }
}

impl<T: ToAttr, const N: usize> ToAttr for [T; N] {
    fn to_attr(&self) -> String {
        self.as_slice().to_attr()
    }
}

macro_rules! integers {
    ($($type:ty = $name:literal, $quote:literal;)*) => {$(
        impl ParamValue for $type {
            fn parse(text: &str) -> Option<Self> {
                let text = bare(text);
                text.strip_suffix('L').unwrap_or(text).parse().ok()
            }

            fn type_name() -> String {
                $name.into()
            }

            fn expected() -> String {
                if Self::MIN == 0 { "an integer that is not negative" } else { "an integer" }.into()
            }

            fn numbers(&self) -> Vec<f64> {
                vec![*self as f64]
            }

            fn show_default(&self) -> String {
                format!("{0}{self}{0}", $quote)
            }
        }
    )*};
}
integers! {
    i32 = "int", "'";
    usize = "int", "'";
    u32 = "int (non-negative)", "";
    i64 = "long", "";
    u64 = "long (non-negative)", "";
}

macro_rules! floats {
    ($($type:ty = $name:literal, $digits:literal;)*) => {$(
        impl ParamValue for $type {
            fn parse(text: &str) -> Option<Self> {
                let overflowed = |value: &Self| value.is_infinite() && text.ends_with(|c: char| c.is_ascii_digit());
                bare(text).parse().ok().filter(|value| !overflowed(value))
            }

            fn type_name() -> String {
                $name.into()
            }

            fn numbers(&self) -> Vec<f64> {
                vec![f64::from(*self)]
            }

            fn show_default(&self) -> String {
                significant(f64::from(*self), $digits)
            }
        }
    )*};
}
floats! {
    f32 = "float", 9;
    f64 = "double", 17;
}

impl ParamValue for bool {
    fn parse(text: &str) -> Option<Self> {
        remx_abi::parse_switch(text)
    }

    fn type_name() -> String {
        "boolean".into()
    }

    fn show_default(&self) -> String {
        u8::from(*self).to_string()
    }
}

impl ParamValue for String {
    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }

    fn type_name() -> String {
        "string".into()
    }
}

impl ParamValue for DType {
    fn parse(text: &str) -> Option<Self> {
        Self::from_name(text.trim())
    }

    fn type_name() -> String {
        choices_type_name(&Self::ALL.map(Self::name))
    }
}

impl ParamValue for Device {
    fn parse(text: &str) -> Option<Self> {
        let (kind, id) = text.trim().strip_suffix(')')?.split_once('(')?;
        let kind = DeviceKind::ALL.into_iter().find(|known| known.name() == kind)?;
        Some(Self { kind, id: id.parse().ok()? })
    }

    fn type_name() -> String {
        "string".into()
    }
}

impl<T: ParamValue> ParamValue for Option<T> {
    const IMPLIED_DEFAULT: Option<&'static str> = Some("None");

    fn parse(text: &str) -> Option<Self> {
        if text.trim() == "None" { Some(None) } else { T::parse(text).map(Some) }
    }

    fn type_name() -> String {
        let inner = T::type_name();
        match inner.strip_prefix('{') {
            Some(choices) => format!("{{None, {choices}"),
            None => format!("{} or None", inner.trim_end_matches("(tuple)")),
        }
    }

    fn numbers(&self) -> Vec<f64> {
        self.iter().flat_map(T::numbers).collect()
    }

    fn show_default(&self) -> String {
        let is_quoted = T::type_name() == "int" || T::type_name().starts_with('{');
        let none = || if is_quoted { "'None'" } else { "None" }.into();
        self.as_ref().map_or_else(none, T::show_default)
    }
}

fn parse_tuple<T: ParamValue>(text: &str) -> Option<Vec<T>> {
    let text = text.trim();
    let within = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    let Some(items) = within('(', ')').or_else(|| within('[', ']')).map(str::trim) else {
        return Some(vec![T::parse(text)?]);
    };
    items.split_terminator(',').map(T::parse).collect()
}

macro_rules! tuples {
    ($($item:ty = $name:literal;)*) => {$(
        impl ParamValue for Vec<$item> {
            fn parse(text: &str) -> Option<Self> {
                parse_tuple(text)
            }

            fn type_name() -> String {
                $name.into()
            }

            fn expected() -> String {
                format!("a tuple in which each item is {}", <$item>::expected())
            }

            fn numbers(&self) -> Vec<f64> {
                self.iter().flat_map(<$item>::numbers).collect()
            }

            fn show_default(&self) -> String {
                format!("[{}]", self.iter().map(<$item>::to_attr).collect::<Vec<_>>().join(","))
            }
        }
    )*};
}
tuples! {
    usize = "Shape(tuple)";
    i64 = "Shape(tuple)";
    Option<i64> = "Shape(tuple)";
    i32 = "tuple of <int>";
    f32 = "tuple of <float>";
    f64 = "tuple of <double>";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tuples_take_every_spelling_of_the_frontends() {
        for text in
            ["(3,2)", "[3, 2]", "(3,2,)", "(3L,2L)", " ( 3 , 2 ) ", "(np.int64(3), np.int32(2))"]
        {
            assert_eq!(Vec::<i64>::parse(text), Some(vec![3, 2]), "{text}");
        }
        assert_eq!(Vec::<i64>::parse("6"), Some(vec![6]));
        assert_eq!(Vec::<i64>::parse("()"), Some(vec![]));
        assert_eq!(Vec::<Option<i64>>::parse("(None,1)"), Some(vec![None, Some(1)]));
        for text in ["3,2", "(3.0,2)", "(3,,2)", "(3,2", "(,)", ""] {
            assert_eq!(Vec::<i64>::parse(text), None, "{text}");
        }
    }

    #[test]
    fn scalars_refuse_other_types_and_overflow() {
        assert_eq!(i32::parse("1.0"), None);
        assert_eq!(bool::parse("2"), None);
        assert_eq!(f32::parse("True"), None);
        assert_eq!(f32::parse("1e40"), None);
        assert_eq!(f32::parse("-inf"), Some(f32::NEG_INFINITY));
    }

    #[test]
    fn floats_show_as_in_c() {
        let shown = [1e-5f32, 0.9, 1.0, -1.0, 0.0, 100.0].map(|value| value.show_default());
        assert_eq!(shown, ["9.99999975e-06", "0.899999976", "1", "-1", "0", "100"]);
    }
}
