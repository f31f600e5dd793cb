//! An operator's parameters: one struct gives the parser, the defaults and the docs.

mod value;

pub use remx_abi::environment_switch;
use remx_abi::{Argument, Attr, Result, bail, ensure, error};
pub use value::{ParamValue, ToAttr, choices_type_name};

/// Derive this. Each field is a parameter, and its doc comment is shown to the user.
///
/// A field is required unless it has a default or is an `Option`. In `#[param(...)]`:
///
/// | Key | Meaning |
/// |---|---|
/// | `default = 1`, `default = "(1, 1)"` | A literal, parsed as if the user had written it |
/// | `min = 0`, `max = 1` | Inclusive limits, for a tuple on each element |
/// | `name = "type"` | The name, if it cannot be the field's |
/// | `type_info = "..."` | Replaces the type string that the frontends read |
/// | `flatten` | The field is itself `Params`; the field of a tuple struct always is |
/// | `rest` | A last `Vec<(String, String)>` that takes all other keys |
/// | `skip` | No parameter: the field gets its `Default` |
///
/// An enumeration derives `Choice`. Its variants are spelled in snake case, or as in
/// `#[choice("NCHW")]`.
pub trait Params: Sized {
    /// Takes its own keys from `attrs`.
    fn parse(attrs: &mut Attrs) -> Result<Self>;
    /// Appends its parameters, in their positional order.
    fn describe(params: &mut Vec<ParamInfo>);
}

impl Params for () {
    fn parse(_: &mut Attrs) -> Result<()> {
        Ok(())
    }

    fn describe(_: &mut Vec<ParamInfo>) {}
}

/// A parameter as the frontends list it.
#[derive(Clone, Debug)]
pub struct ParamInfo {
    pub name: &'static str,
    pub type_info: String,
    pub doc: &'static str,
}

impl ParamInfo {
    pub fn new<T: ParamValue>(
        name: &'static str,
        default: Option<&str>,
        doc: &'static str,
    ) -> Self {
        let type_name = T::type_name();
        let type_info = match default.or(T::IMPLIED_DEFAULT) {
            None => format!("{type_name}, required"),
            Some(text) => {
                let value = T::parse(text).unwrap_or_else(|| panic!("{name} has a bad default"));
                // The C++ generator relies on this spelling, with no space after a list of choices.
                let gap = if type_name.ends_with('}') { "" } else { " " };
                format!("{type_name},{gap}optional, default={}", value.show_default())
            }
        };
        Self { name, type_info, doc }
    }

    pub(crate) fn into_argument(self) -> Argument {
        Argument { name: self.name.into(), type_info: self.type_info.into(), doc: self.doc.into() }
    }
}

pub(crate) fn describe<P: Params>() -> Vec<ParamInfo> {
    let mut params = Vec::new();
    P::describe(&mut params);
    params
}

/// The strings that are being parsed.
pub struct Attrs<'a> {
    attrs: &'a [Attr],
    asked: Vec<&'static str>,
    open: bool,
}

impl<'a> Attrs<'a> {
    pub fn new(attrs: &'a [Attr]) -> Self {
        Self { attrs, asked: Vec::new(), open: false }
    }

    /// Accepts a key that the parameters need not have.
    pub(crate) fn allowing(mut self, key: &'static str) -> Self {
        self.asked.push(key);
        self
    }

    /// Parses all of `attrs`. An operator without parameters ignores them, as in MXNet.
    pub fn parse_all<P: Params>(&mut self) -> Result<P> {
        let asked_before = self.asked.len();
        let params = P::parse(self)?;
        let is_special = |key: &str| key.starts_with("__") && key.ends_with("__");
        if !self.open
            && self.asked.len() > asked_before
            && let Some(unknown) = self.others().find(|attr| !is_special(&attr.key))
        {
            let known = self.asked[asked_before..].join(", ");
            bail!("there is no parameter '{}'; the parameters are {known}", unknown.key);
        }
        Ok(params)
    }

    pub(crate) fn pairs(&self) -> Vec<(String, String)> {
        self.attrs.iter().map(|attr| (attr.key.to_string(), attr.value.to_string())).collect()
    }

    fn others(&self) -> impl Iterator<Item = &'a Attr> {
        self.attrs.iter().filter(|attr| !self.asked.contains(&attr.key.as_str()))
    }

    /// One parameter. Without a default it is required.
    pub fn parse<T: ParamValue>(&mut self, name: &'static str, default: Option<&str>) -> Result<T> {
        self.asked.push(name);
        let given =
            self.attrs.iter().rfind(|attr| attr.key == name).map(|attr| attr.value.as_str());
        let Some(text) = given.or(default).or(T::IMPLIED_DEFAULT) else {
            bail!("the required parameter {name} ({}) is missing", T::type_name());
        };
        T::parse(text).ok_or_else(|| {
            error!("parameter {name} cannot be '{text}'; expected {}", T::expected())
        })
    }

    /// As [`Attrs::parse`], within inclusive limits.
    pub fn parse_within<T: ParamValue>(
        &mut self,
        name: &'static str,
        default: Option<&str>,
        (min, max): (f64, f64),
    ) -> Result<T> {
        let value: T = self.parse(name, default)?;
        for number in value.numbers() {
            ensure!(number >= min, "parameter {name} must be at least {min}, not {number}");
            ensure!(number <= max, "parameter {name} must be at most {max}, not {number}");
        }
        Ok(value)
    }

    /// Takes the keys that nothing has asked for.
    pub fn rest(&mut self) -> Vec<(String, String)> {
        self.open = true;
        self.others().map(|attr| (attr.key.to_string(), attr.value.to_string())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Choice, Params};

    #[derive(Choice, Clone, Copy, Debug, PartialEq)]
    enum Kind {
        Max,
        Avg,
    }

    #[derive(Params, Debug, PartialEq)]
    struct Pool {
        #[param(min = 1)]
        kernel: Vec<usize>,
        #[param(default = "max")]
        kind: Kind,
        #[param(default = 1e-3)]
        eps: f32,
        #[param(default = false)]
        global: bool,
        axis: Option<i32>,
    }

    fn parse(pairs: &[(&str, &str)]) -> Result<Pool> {
        let attrs: Vec<Attr> = pairs.iter().map(|&(key, value)| Attr::new(key, value)).collect();
        Attrs::new(&attrs).parse_all()
    }

    #[test]
    fn defaults_fill_what_is_not_given() {
        let expected =
            Pool { kernel: vec![2], kind: Kind::Max, eps: 1e-3, global: false, axis: None };
        assert_eq!(parse(&[("kernel", "2"), ("__lr_mult__", "3")]), Ok(expected));
    }

    #[test]
    fn errors_name_the_parameter_and_the_value() {
        let message = |pairs| parse(pairs).unwrap_err().to_string();
        assert!(message(&[]).contains("kernel"));
        assert!(message(&[("kernel", "(1, 0)")]).contains("kernel must be at least 1, not 0"));
        assert!(
            message(&[("kernel", "1"), ("kind", "min")]).contains("'min'; expected {'avg', 'max'}")
        );
        assert!(message(&[("kernel", "1"), ("kernal", "1")]).contains("'kernal'"));
    }

    #[test]
    fn type_strings_have_the_spelling_that_frontends_parse() {
        let types: Vec<String> =
            describe::<Pool>().into_iter().map(|info| info.type_info).collect();
        let expected = [
            "Shape(tuple), required",
            "{'avg', 'max'},optional, default='max'",
            "float, optional, default=0.00100000005",
            "boolean, optional, default=0",
            "int or None, optional, default='None'",
        ];
        assert_eq!(types, expected);
    }
}
