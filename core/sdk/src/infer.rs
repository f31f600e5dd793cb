//! Shape and type rules state facts, and these helpers fill in whichever side is unknown.

use remx_abi::{DType, Mode, PartialShape, ROption, Result, Tuple, bail, ensure, error};

use crate::Signature;

/// An input or an output, by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    In(usize),
    Out(usize),
}

/// A dimension that is not known yet.
pub const UNKNOWN: i64 = -1;

/// The index of `axis`, which counts from the end if it is negative.
pub fn axis_index(axis: impl Into<i64>, rank: usize) -> Result<usize> {
    let (axis, count) = (axis.into(), rank as i64);
    ensure!((-count..count).contains(&axis), "axis {axis} is out of range for {rank} dimensions");
    Ok(axis.rem_euclid(count) as usize)
}

fn show(dims: &[i64]) -> String {
    let text = |&dim: &i64| if dim == UNKNOWN { "?".into() } else { dim.to_string() };
    Tuple(&dims.iter().map(text).collect::<Vec<_>>()).to_string()
}

/// What is known about each port of a node.
pub struct Facts<'a, T> {
    pub(crate) signature: &'a Signature,
    pub(crate) mode: Mode,
    pub(crate) inputs: &'a mut [T],
    pub(crate) outputs: &'a mut [T],
}

/// What a shape rule is given. Its methods are those of [`Facts`].
pub type Shapes<'a> = Facts<'a, PartialShape>;
/// What a type rule is given. Its methods are those of [`Facts`].
pub type Types<'a> = Facts<'a, DType>;

impl<'a, T: Clone> Facts<'a, T> {
    /// `state` is the fact of the port that carries saved state, which rules do not see.
    pub(crate) fn new(
        signature: &'a Signature,
        mode: Mode,
        inputs: &'a mut [T],
        outputs: &'a mut [T],
        state: T,
    ) -> Self {
        let (outputs, saved) = outputs.split_at_mut(signature.outputs.len());
        saved.fill(state);
        Self { signature, mode, inputs: &mut inputs[..signature.inputs.len()], outputs }
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// Whether scalars and empty arrays exist. If not, 0 in a shape parameter means unknown.
    pub fn is_numpy(&self) -> bool {
        self.mode.has(Mode::NUMPY)
    }

    /// The port's name, for a message.
    pub fn name(&self, port: Port) -> &str {
        self.signature.name(port)
    }

    fn fact(&self, port: Port) -> &T {
        match port {
            Port::In(index) => &self.inputs[index],
            Port::Out(index) => &self.outputs[index],
        }
    }

    fn fact_mut(&mut self, port: Port) -> &mut T {
        match port {
            Port::In(index) => &mut self.inputs[index],
            Port::Out(index) => &mut self.outputs[index],
        }
    }
}

impl Shapes<'_> {
    /// The dimensions once the rank is known. Some may be [`UNKNOWN`].
    pub fn dims(&self, port: Port) -> Option<Vec<i64>> {
        self.fact(port).as_ref().into_option().map(|dims| dims.to_vec())
    }

    /// The shape once all of it is known.
    pub fn known(&self, port: Port) -> Option<Vec<usize>> {
        self.fact(port).as_ref().into_option()?.iter().map(|&dim| dim.try_into().ok()).collect()
    }

    /// States a port's shape, in which [`UNKNOWN`] says nothing. Outside NumPy mode an output of
    /// rank 0 gets the shape `(1,)`.
    pub fn set(&mut self, port: Port, dims: impl IntoIterator<Item: TryInto<i64>>) -> Result<()> {
        let checked = |dim| TryInto::<i64>::try_into(dim).ok().filter(|&dim| dim >= UNKNOWN);
        let dims: Option<Vec<i64>> = dims.into_iter().map(checked).collect();
        let dims =
            dims.ok_or_else(|| error!("{} would have an impossible size", self.name(port)))?;
        let is_legacy_scalar = dims.is_empty() && !self.is_numpy() && matches!(port, Port::Out(_));
        let dims = if is_legacy_scalar { &[1][..] } else { &dims };
        if !self.merge(port, dims) {
            let (name, has) = (self.name(port), self.dims(port).unwrap_or_default());
            let (has, needs) = (show(&has), show(dims));
            // Programs look for MXNet's words.
            bail!("{name} has shape {has}, but must have shape {needs} (Shape inconsistent)");
        }
        Ok(())
    }

    /// Returns false, and changes nothing, on a conflict.
    fn merge(&mut self, port: Port, dims: &[i64]) -> bool {
        let ROption::RSome(known) = self.fact_mut(port) else {
            *self.fact_mut(port) = ROption::RSome(dims.into());
            return true;
        };
        let agree = |(&a, &b): (&i64, &i64)| a == b || a == UNKNOWN || b == UNKNOWN;
        let fits = known.len() == dims.len() && known.iter().zip(dims).all(agree);
        if fits {
            known.iter_mut().zip(dims).for_each(|(known, &dim)| *known = dim.max(*known));
        }
        fits
    }

    /// States a port's rank, and returns its dimensions.
    pub fn rank(&mut self, port: Port, rank: usize) -> Result<Vec<i64>> {
        let fits = self.merge(port, &vec![UNKNOWN; rank]);
        let dims = self.dims(port).unwrap_or_default();
        ensure!(
            fits,
            "{} must have {rank} dimensions, but has shape {}",
            self.name(port),
            show(&dims)
        );
        Ok(dims)
    }

    /// States that the ports have one shape.
    pub fn same(&mut self, ports: impl IntoIterator<Item = Port>) -> Result<()> {
        let ports: Vec<Port> = ports.into_iter().collect();
        let Some(&first) = ports.iter().find(|&&port| self.fact(port).is_some()) else {
            return Ok(());
        };
        for &port in &ports {
            if let Some(dims) = self.dims(port).filter(|dims| !self.merge(first, dims)) {
                let (a, b) = (self.name(first), self.name(port));
                let has = self.dims(first).unwrap_or_default();
                bail!(
                    "{a} and {b} must have the same shape, but have {} and {}",
                    show(&has),
                    show(&dims)
                );
            }
        }
        let dims = self.dims(first).unwrap_or_default();
        for port in ports {
            self.merge(port, &dims);
        }
        Ok(())
    }

    /// States that all inputs and outputs have one shape.
    pub fn all_same(&mut self) -> Result<()> {
        self.same(self.signature.ports())
    }

    /// States that these axes have one length, and returns it or [`UNKNOWN`]. A port of unknown
    /// rank is passed over.
    pub fn same_dim(&mut self, axes: impl IntoIterator<Item = (Port, usize)>) -> Result<i64> {
        let mut ranked = Vec::new();
        for (port, axis) in axes {
            if let Some(dims) = self.dims(port) {
                ensure!(
                    axis < dims.len(),
                    "{} of shape {} has no axis {axis}",
                    self.name(port),
                    show(&dims)
                );
                ranked.push((port, axis, dims));
            }
        }
        let mut lengths = ranked.iter().map(|(_, axis, dims)| dims[*axis]);
        let length = lengths.find(|&length| length != UNKNOWN).unwrap_or(UNKNOWN);
        for (port, axis, mut dims) in ranked {
            dims[axis] = length;
            self.set(port, dims)?;
        }
        Ok(length)
    }

    /// States that the inputs broadcast as in NumPy, and that each output has the result's shape.
    pub fn broadcast(&mut self) -> Result<()> {
        if self.input_count() <= 1 {
            return self.all_same();
        }
        let Some(result) = self.joint_dims()? else { return Ok(()) };
        let written = self.signature.mutated().into_iter().map(Port::In);
        let mut written = written.chain((0..self.output_count()).map(Port::Out));
        written.try_for_each(|port| self.set(port, result.iter().copied()))
    }

    /// What the inputs broadcast to, once their ranks are known.
    pub(crate) fn joint_dims(&self) -> Result<Option<Vec<i64>>> {
        let inputs: Option<Vec<_>> =
            (0..self.input_count()).map(|i| self.dims(Port::In(i))).collect();
        let Some(inputs) = inputs else { return Ok(None) };
        let mut result = vec![1; inputs.iter().map(Vec::len).max().unwrap_or(0)];
        for dims in &inputs {
            for (joint, &dim) in result.iter_mut().rev().zip(dims.iter().rev()) {
                *joint = match (*joint, dim) {
                    (1, other) | (other, 1) | (UNKNOWN, other) | (other, UNKNOWN) => other,
                    (a, b) if a == b => a,
                    _ => {
                        let shapes: Vec<String> = inputs.iter().map(|dims| show(dims)).collect();
                        bail!(
                            "operands could not be broadcast together with shapes {}",
                            shapes.join(" ")
                        );
                    }
                };
            }
        }
        Ok(Some(result))
    }
}

impl Types<'_> {
    /// None while the type is unknown.
    pub fn get(&self, port: Port) -> Option<DType> {
        Some(*self.fact(port)).filter(|&dtype| dtype != DType::UNKNOWN)
    }

    /// States a port's type.
    pub fn set(&mut self, port: Port, dtype: DType) -> Result<()> {
        if let Some(known) = self.get(port) {
            ensure!(
                known == dtype,
                "{} has type {known}, but must have type {dtype}",
                self.name(port)
            );
        }
        *self.fact_mut(port) = dtype;
        Ok(())
    }

    /// Gives a port this type if it has none yet.
    pub fn default_to(&mut self, port: Port, dtype: DType) {
        *self.fact_mut(port) = self.get(port).unwrap_or(dtype);
    }

    /// States that the ports have one type.
    pub fn same(&mut self, ports: impl IntoIterator<Item = Port>) -> Result<()> {
        let ports: Vec<Port> = ports.into_iter().collect();
        let known = ports.iter().find_map(|&port| Some((port, self.get(port)?)));
        let Some((first, dtype)) = known else { return Ok(()) };
        for port in ports {
            if let Some(other) = self.get(port).filter(|&other| other != dtype) {
                let (a, b) = (self.name(first), self.name(port));
                bail!("{a} and {b} must have the same type, but have {dtype} and {other}");
            }
            *self.fact_mut(port) = dtype;
        }
        Ok(())
    }

    /// States that all inputs and outputs have one type.
    pub fn all_same(&mut self) -> Result<()> {
        self.same(self.signature.ports())
    }

    /// States that the outputs have the first input's type. The other inputs, such as a mask or labels,
    /// may have any.
    pub fn like_first(&mut self) -> Result<()> {
        self.same([Port::In(0)].into_iter().chain((0..self.output_count()).map(Port::Out)))?;
        if let Some(dtype) = self.get(Port::In(0)) {
            (1..self.input_count()).for_each(|input| self.default_to(Port::In(input), dtype));
        }
        Ok(())
    }

    /// Refuses an integer or boolean type.
    pub fn require_float(&self, port: Port) -> Result<()> {
        match self.get(port).filter(|dtype| !dtype.is_float()) {
            Some(dtype) => {
                bail!("{} must have a floating-point type, not {dtype}", self.name(port))
            }
            None => Ok(()),
        }
    }
}
