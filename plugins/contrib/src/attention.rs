//! The two products of multi-head attention, made straight from interleaved projections.

use remx_sdk::Port;
use remx_sdk::prelude::*;
use remx_tensor_spec::Strided;

register!(|offers| {
    const ALL: &str = "queries_keys_values: As (steps, batch, heads * 3 * size).";
    const PAIRS: &str = "keys_values: As (steps, batch, heads * 2 * size).";
    const WEIGHTS: &str = "attention: The weights, as (batch * heads, queries, keys).";
    const SCORES: &str = "Each head's products of queries and keys, divided by the square root of \
        their size, as (batch * heads, queries, keys).";
    const MIX: &str = "Each head's weighted sums of values, as (queries, batch, heads * size).";

    let definition = Definition::new("_contrib_interleaved_matmul_selfatt_qk");
    offers.operator::<Scores<3>>(definition.doc(SCORES).inputs([ALL]));
    let definition = Definition::new("_contrib_interleaved_matmul_encdec_qk").doc(SCORES);
    offers.operator::<Scores<2>>(
        definition.inputs(["queries: As (steps, batch, heads * size).", PAIRS]),
    );
    let definition = Definition::new("_contrib_interleaved_matmul_selfatt_valatt");
    offers.operator::<Mix<3>>(definition.doc(MIX).inputs([ALL, WEIGHTS]));
    let definition = Definition::new("_contrib_interleaved_matmul_encdec_valatt");
    offers.operator::<Mix<2>>(definition.doc(MIX).inputs([PAIRS, WEIGHTS]));
});

#[derive(Params)]
struct Heads {
    /// The number of attention heads.
    #[param(min = 1, max = i32::MAX)]
    heads: usize,
}

impl Heads {
    /// The steps, the batch, and the length of one kind of projection over all heads.
    fn dims(&self, shapes: &mut Shapes, port: Port, slots: usize) -> Result<[i64; 3]> {
        let (dims, parts) = (shapes.rank(port, 3)?, (self.heads * slots) as i64);
        ensure!(
            dims[2] == UNKNOWN || dims[2] % parts == 0,
            "the last axis of {} is {} long, which is no multiple of {slots} * heads",
            shapes.name(port),
            dims[2]
        );
        Ok([dims[0], dims[1], dims[2].div_euclid(slots as i64)])
    }

    fn in_batch(&self, batch: i64) -> i64 {
        batch.saturating_mul(self.heads as i64).max(UNKNOWN)
    }

    /// One slot of some projections, as `[head of the batch, step, element]`.
    fn select(&self, projections: Value, slot: usize, slots: usize) -> Value {
        let dims = projections.shape();
        let (heads, size) = (dims[1] * self.heads, dims[2] / (self.heads * slots));
        let view = Strided::whole(&[dims[0], heads, slots, size]).narrowed(2, slot, 1);
        view.permuted(&[1, 0, 2, 3]).select(projections, &[heads, dims[0], size])
    }
}

fn one_float_type(types: &mut Types) -> Result<()> {
    types.all_same()?;
    types.require_float(Out(0))
}

/// The keys come with the queries and the values if there are three `SLOTS`, or with only the values.
#[derive(Params)]
struct Scores<const SLOTS: usize>(Heads);

impl<const SLOTS: usize> Scores<SLOTS> {
    const IS_SELF: bool = SLOTS == 3;
    const KEY_INPUT: usize = if Self::IS_SELF { 0 } else { 1 };
    const KEY_SLOT: usize = SLOTS - 2;
    const QUERY_SLOTS: usize = if Self::IS_SELF { 3 } else { 1 };
}

#[operator]
impl<const SLOTS: usize> Operator for Scores<SLOTS> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let [queries, batch, width] = self.0.dims(shapes, In(0), Self::QUERY_SLOTS)?;
        let interleaved = width.saturating_mul(SLOTS as i64).max(UNKNOWN);
        shapes.set(In(Self::KEY_INPUT), [UNKNOWN, batch, interleaved])?;
        let keys = shapes.rank(In(Self::KEY_INPUT), 3)?[0];
        shapes.set(Out(0), [self.0.in_batch(batch), queries, keys])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let queries = self.0.select(forward.input(0), 0, Self::QUERY_SLOTS);
        let keys = self.0.select(forward.input(Self::KEY_INPUT), Self::KEY_SLOT, SLOTS);
        let scaled = queries / (queries.shape()[2].max(1) as f64).sqrt();
        Ok(vec![op("batch_dot").attr("transpose_b", true).call([scaled, keys])])
    }
}

/// The values are the last of the `SLOTS`.
#[derive(Params)]
struct Mix<const SLOTS: usize>(Heads);

#[operator]
impl<const SLOTS: usize> Operator for Mix<SLOTS> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let [keys, batch, width] = self.0.dims(shapes, In(0), SLOTS)?;
        let queries = if SLOTS == 3 { keys } else { shapes.rank(In(1), 3)?[1] };
        shapes.set(In(1), [self.0.in_batch(batch), queries, keys])?;
        shapes.set(Out(0), [queries, batch, width])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let values = self.0.select(forward.input(0), SLOTS - 1, SLOTS);
        let mixed = op("batch_dot").call([forward.input(1), values]);
        let by_step = Strided::whole(&mixed.shape()).permuted(&[1, 0, 2]);
        Ok(vec![by_step.select(mixed, forward.output_spec(0)?.shape())])
    }
}
