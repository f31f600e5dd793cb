//! The two products of multi-head attention, made straight from interleaved projections.

use ndarray::{Array2, ArrayView2, ArrayView3, ArrayView4, ArrayViewMut2, ArrayViewMut3, Axis, s};
use remx_sdk::Port;
use remx_sdk::gemm::gemm;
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

    /// An input as `[step, head of the batch, slot, element]`.
    fn projections<'a, T: Float>(
        &self,
        call: &'a Call,
        input: usize,
        slots: usize,
    ) -> Result<ArrayView4<'a, T>> {
        let dims = call.shape(In(input));
        let shape = (dims[0], dims[1] * self.heads, slots, dims[2] / (self.heads * slots));
        Ok(ArrayView4::from_shape(shape, call.input_slice(input))?)
    }

    /// Fills an output of interleaved projections. A slot for which there is no product is zero.
    fn write<'a, T: Float>(
        &self,
        call: &Call,
        output: usize,
        slots: usize,
        product: &(dyn Fn(usize, usize) -> Option<Product<'a, T>> + Sync),
    ) -> Result<()> {
        let dims = call.shape(Out(output));
        if !call.wants(output) || dims.contains(&0) {
            return Ok(());
        }
        let (heads, size) = (dims[1] * self.heads, dims[2] / (self.heads * slots));
        let shape = (dims[0], heads * slots, size);
        let mut out = ArrayViewMut3::from_shape(shape, call.output_slice(output))?;
        parallel::each(out.axis_iter_mut(Axis(1)).enumerate(), |(index, mut out)| {
            // The rows of `out` are far apart, which suits a copy better than a product.
            let mut dense =
                Array2::from_shape_vec(out.dim(), scratch::filled(T::zero(), out.len()))
                    .expect("there are that many elements");
            if let Some(product) = product(index / slots, index % slots) {
                product.write(dense.view_mut());
            }
            out.assign(&dense);
        });
        Ok(())
    }
}

/// A factor and two matrices.
struct Product<'a, T>(T, ArrayView2<'a, T>, ArrayView2<'a, T>);

impl<T: Float> Product<'_, T> {
    fn write(self, out: ArrayViewMut2<T>) {
        gemm(self.0, self.1, self.2, T::zero(), out).expect("the shape rule makes them fit");
    }
}

/// Fills an output that has one matrix for each head.
fn write_matrices<'a, T: Float>(
    call: &Call,
    output: usize,
    product: &(dyn Fn(usize) -> Product<'a, T> + Sync),
) {
    let (rows, columns) = (call.shape(Out(output))[1], call.shape(Out(output))[2]);
    if call.wants(output) {
        parallel::rows(
            call.output_slice(output),
            rows * columns,
            8 * rows * columns,
            |head, out| {
                product(head)
                    .write(ArrayViewMut2::from_shape((rows, columns), out).expect("a matrix"));
            },
        );
    }
}

fn slot<T>(projections: ArrayView4<T>, head: usize, slot: usize) -> ArrayView2<T> {
    projections.slice_move(s![.., head, slot, ..])
}

fn matrices<'a, T: Float>(call: &'a Call, input: usize) -> Result<ArrayView3<'a, T>> {
    Ok(call.input(input).into_dimensionality()?)
}

/// The keys come with the queries and the values if there are three `SLOTS`, or with only the values.
#[derive(Params)]
struct Scores<const SLOTS: usize>(Heads);

impl<const SLOTS: usize> Scores<SLOTS> {
    const IS_SELF: bool = SLOTS == 3;
    const KEY_INPUT: usize = if Self::IS_SELF { 0 } else { 1 };
    const KEY_SLOT: usize = SLOTS - 2;
    const QUERY_SLOTS: usize = if Self::IS_SELF { 3 } else { 1 };

    /// The arrays of the queries and of the keys, and the factor. `first` is the place of input 0.
    fn operands<'a, T: Float>(
        &self,
        call: &'a Call,
        first: usize,
    ) -> Result<([ArrayView4<'a, T>; 2], T)> {
        let queries = self.0.projections(call, first, Self::QUERY_SLOTS)?;
        let keys = self.0.projections(call, first + Self::KEY_INPUT, SLOTS)?;
        Ok(([queries, keys], T::of((keys.dim().3.max(1) as f64).sqrt().recip())))
    }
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

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let ([queries, keys], scale) = self.operands::<T>(call, 0)?;
        write_matrices(call, 0, &|head| {
            Product(scale, slot(queries, head, 0), slot(keys, head, Self::KEY_SLOT).reversed_axes())
        });
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let queries = self.0.select(forward.input(0), 0, Self::QUERY_SLOTS);
        let keys = self.0.select(forward.input(Self::KEY_INPUT), Self::KEY_SLOT, SLOTS);
        let scaled = queries / (queries.shape()[2].max(1) as f64).sqrt();
        Ok(vec![op("batch_dot").attr("transpose_b", true).call([scaled, keys])])
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let (([queries, keys], scale), heads) = (self.operands::<T>(call, 1)?, matrices(call, 0)?);
        let of = |head| heads.index_axis(Axis(0), head);
        // By the slots of self-attention.
        let product = |head, kind| match kind {
            0 => Some(Product(scale, of(head), slot(keys, head, Self::KEY_SLOT))),
            1 => Some(Product(scale, of(head).reversed_axes(), slot(queries, head, 0))),
            _ => None,
        };
        if !Self::IS_SELF {
            self.0.write(call, 1, SLOTS, &|head, slot| product(head, slot + 1))?;
        }
        self.0.write(call, 0, Self::QUERY_SLOTS, &product)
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

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (values, weights) = (self.0.projections::<T>(call, 0, SLOTS)?, matrices(call, 1)?);
        self.0.write(call, 0, 1, &|head, _| {
            Some(Product(
                T::one(),
                weights.index_axis(Axis(0), head),
                slot(values, head, SLOTS - 1),
            ))
        })
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let values = self.0.select(forward.input(0), SLOTS - 1, SLOTS);
        let mixed = op("batch_dot").call([forward.input(1), values]);
        let by_step = Strided::whole(&mixed.shape()).permuted(&[1, 0, 2]);
        Ok(vec![by_step.select(mixed, forward.output_spec(0)?.shape())])
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let heads = self.0.projections::<T>(call, 0, 1)?;
        let (values, weights) = (self.0.projections::<T>(call, 1, SLOTS)?, matrices(call, 2)?);
        write_matrices(call, 1, &|head| {
            Product(T::one(), slot(heads, head, 0), slot(values, head, SLOTS - 1).reversed_axes())
        });
        self.0.write(call, 0, SLOTS, &|head, kind| {
            let weights = weights.index_axis(Axis(0), head).reversed_axes();
            (kind == SLOTS - 1).then(|| Product(T::one(), weights, slot(heads, head, 0)))
        })
    }
}
