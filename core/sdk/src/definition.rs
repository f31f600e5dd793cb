use remx_abi::{Argument, Result, Schema, ensure, note};

use crate::Signature;
use crate::boundary::notes::Notes;
use crate::params::{Attrs, ParamInfo};

/// The most inputs that a variadic operator takes.
const MAX_INPUTS: usize = 1 << 20;

/// An operator's names and docs. [`macro@crate::operator`] makes one from its arguments.
#[derive(Clone, Debug)]
pub struct Definition {
    pub(crate) name: &'static str,
    doc: &'static str,
    aliases: Vec<&'static str>,
    inputs: Vec<&'static str>,
    outputs: Vec<&'static str>,
    mutates: Vec<&'static str>,
    pub(crate) count: &'static str,
    default_count: Option<&'static str>,
    graphs: u32,
    listed_types: Vec<(&'static str, &'static str)>,
    reads_data: bool,
    role: &'static str,
    internal: bool,
    random: bool,
    same_bytes: bool,
    pub(crate) notes: Notes,
}

impl Definition {
    /// With one input, `data`, and one output.
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            doc: "",
            aliases: Vec::new(),
            inputs: vec!["data"],
            outputs: vec!["output"],
            mutates: Vec::new(),
            count: "",
            default_count: None,
            graphs: 0,
            listed_types: Vec::new(),
            reads_data: false,
            role: "",
            internal: false,
            random: false,
            same_bytes: false,
            notes: Vec::new(),
        }
    }

    /// What the user's `help()` shows.
    pub fn doc(self, doc: &'static str) -> Self {
        Self { doc, ..self }
    }

    /// Other names. A prefix such as `_contrib_` or `_npx_` chooses the Python module.
    pub fn aliases(self, aliases: impl IntoIterator<Item = &'static str>) -> Self {
        Self { aliases: aliases.into_iter().collect(), ..self }
    }

    /// Every input that it can have, each as `name` or `name: doc`. A last `name[]` is variadic.
    pub fn inputs(self, inputs: impl IntoIterator<Item = &'static str>) -> Self {
        Self { inputs: inputs.into_iter().collect(), ..self }
    }

    /// The visible outputs.
    pub fn outputs(self, outputs: impl IntoIterator<Item = &'static str>) -> Self {
        Self { outputs: outputs.into_iter().collect(), ..self }
    }

    /// The inputs that it may change.
    pub fn mutates(self, mutates: impl IntoIterator<Item = &'static str>) -> Self {
        Self { mutates: mutates.into_iter().collect(), ..self }
    }

    /// The parameter that the host sets to the number of inputs, which are then `arg0` and so on.
    pub fn count(self, count: &'static str) -> Self {
        Self { count, ..self }
    }

    /// As [`Definition::count`], but a symbol may be made before it has inputs.
    pub(crate) fn optional_count(self, count: &'static str) -> Self {
        Self { count, default_count: Some("0"), ..self }
    }

    /// The first so many inputs are whole symbols. They reach the operator in the attribute
    /// [`SUBGRAPHS`](crate::subgraph::SUBGRAPHS) once the node is composed, and are no ports.
    pub fn graphs(self, graphs: u32) -> Self {
        Self { graphs, ..self }
    }

    /// The type that the frontends are told for an input, such as `NDArray` or `Symbol[]`.
    pub fn listed_as(mut self, input: &'static str, type_info: &'static str) -> Self {
        self.listed_types.push((input, type_info));
        self
    }

    /// See [`Signature::reads_data`].
    pub fn reads_data(self) -> Self {
        Self { reads_data: true, ..self }
    }

    /// One of [`crate::role`].
    pub fn role(self, role: &'static str) -> Self {
        Self { role, ..self }
    }

    /// Only compositions and gradients may call it.
    pub fn internal(self) -> Self {
        Self { internal: true, ..self }
    }

    /// See [`Signature::random`].
    pub fn random(self) -> Self {
        Self { random: true, ..self }
    }

    /// See [`Signature::same_bytes`].
    pub fn same_bytes(self) -> Self {
        Self { same_bytes: true, ..self }
    }

    /// What `mx.contrib.amp` casts its inputs to: `"float32"`, `"target"` (float16 or bfloat16), or
    /// `"widest"` (the widest of their types). Without a policy it gets them as they come.
    pub fn amp(self, policy: &'static str) -> Self {
        self.note(note::AMP, policy)
    }

    /// For `remx plugin check` and `bench`: the shapes of its first inputs, as in `"2x3,3"`.
    pub fn check_shapes(self, shapes: &'static str) -> Self {
        self.note(note::CHECK_SHAPES, shapes)
    }

    /// For `remx plugin check` and `bench`: the range of each input, as in `"0.5:2,0:9:whole"`. The
    /// last serves the rest. Whole numbers are taken for indices, and get no numeric gradient.
    pub fn check_values(self, ranges: &'static str) -> Self {
        self.note(note::CHECK_VALUES, ranges)
    }

    /// For `remx plugin check` and `bench`: fixed parameters, as in `"mode=fast, kernel=(2, 2)"`.
    pub fn check_params(self, params: &'static str) -> Self {
        self.note(note::CHECK_PARAMS, params)
    }

    /// For `remx plugin check`: its gradient is by design not the derivative, as in a loss layer.
    pub fn not_derivative(self) -> Self {
        self.note(note::NOT_DERIVATIVE, "")
    }

    fn note(mut self, key: &'static str, value: &'static str) -> Self {
        self.notes.push((key, value));
        self
    }

    /// Each input's name, doc, and whether it is variadic.
    fn declared_inputs(&self) -> impl Iterator<Item = (&'static str, &'static str, bool)> {
        self.inputs.iter().map(|input| {
            let (name, doc) = input.split_once(": ").unwrap_or((input, "An input array."));
            (name.trim_end_matches("[]"), doc, name.ends_with("[]"))
        })
    }

    pub(crate) fn schema(&self, params: Vec<ParamInfo>) -> Schema {
        let inputs = self.declared_inputs().map(|(name, doc, variadic)| Argument {
            name: name.into(),
            type_info: match self.listed_types.iter().find(|(input, _)| *input == name) {
                Some(&(_, listed)) => listed,
                None if variadic => "NDArray-or-Symbol[]",
                None => "NDArray-or-Symbol",
            }
            .into(),
            doc: doc.into(),
        });
        Schema {
            aliases: self.aliases.iter().map(|&alias| alias.into()).collect(),
            doc: self.doc.into(),
            arguments: inputs.chain(params.into_iter().map(ParamInfo::into_argument)).collect(),
            count_parameter: self.count.into(),
            graph_inputs: self.graphs,
            role: self.role.into(),
            internal: self.internal,
        }
    }

    pub(crate) fn signature(&self, attrs: &mut Attrs) -> Result<Signature> {
        let mut signature = Signature::default();
        if self.count.is_empty() {
            signature.set_inputs(
                self.declared_inputs().skip(self.graphs as usize).map(|(name, ..)| name),
            );
        } else {
            let count: usize = attrs.parse(self.count, self.default_count)?;
            ensure!(
                count <= MAX_INPUTS,
                "{} is {count}, but the limit is {MAX_INPUTS}",
                self.count
            );
            signature.set_inputs(
                (0..count.saturating_sub(self.graphs as usize)).map(|index| format!("arg{index}")),
            );
        }
        signature.set_outputs(self.outputs.iter().copied());
        self.mutates.iter().for_each(|name| signature.mutate(name));
        if self.random {
            signature.random();
        }
        if self.reads_data {
            signature.reads_data();
        }
        if self.same_bytes {
            signature.same_bytes();
        }
        Ok(signature)
    }
}
