//! A formula as a list of steps over a few tile-sized registers.

use remx_sdk::expr::{Formula, Layout, Primitive, Term};
use remx_sdk::simd::{Level, MAX_LANES};

use super::branches::{self, Branch};
use super::primitives::{COPY, Computed, RowFunction, cost};

/// How an input lines up with the result.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    Single,
    Broadcast,
}

pub enum Action<T> {
    Load {
        input: usize,
        extent: Extent,
    },
    Constant([T; MAX_LANES]),
    /// Its only reader computes it.
    Joined,
    Compute {
        primitive: Primitive,
        function: RowFunction<T>,
        /// Earlier steps.
        operands: [usize; 3],
        target: Option<usize>,
    },
}

pub struct Step<T> {
    pub action: Action<T>,
    /// Where its values go, unless they are in an operand's own memory.
    pub register: usize,
    /// The input whose next tile it fetches while it computes.
    pub fetches: Option<usize>,
    /// It is computed only for tiles in which an element takes this branch.
    pub branch: Option<Branch>,
}

pub struct Program<T> {
    pub(super) level: Level,
    pub(super) layout: Layout,
    pub(super) steps: Vec<Step<T>>,
    /// The step that computes each target. No two targets share one.
    pub(super) results: Vec<usize>,
    pub(super) registers: usize,
    /// Roughly the cycles that the whole run takes.
    pub(super) cycles: usize,
}

impl<T: Computed> Action<T> {
    fn compute(primitive: Primitive, operands: [usize; 3]) -> Self {
        Self::Compute { primitive, function: T::row_function(primitive), operands, target: None }
    }

    fn of(term: &Term, terms: &[Term], layout: &Layout) -> Self {
        let used =
            |i: usize| term.operands[if i < term.primitive.arity() { i } else { 0 }] as usize;
        let is_two = |term: &Term| term.primitive == Primitive::CONSTANT && term.constant == 2.0;
        match term.primitive {
            Primitive::INPUT => {
                Self::Load { input: used(0), extent: Extent::of(&layout.strides[used(0)]) }
            }
            Primitive::CONSTANT => Self::Constant([T::of(term.constant); MAX_LANES]),
            Primitive::POW if is_two(&terms[used(1)]) => {
                Self::compute(Primitive::MUL, [used(0); 3])
            }
            primitive => Self::compute(primitive, [0, 1, 2].map(used)),
        }
    }

    fn operands(&self) -> &[usize] {
        match self {
            Self::Compute { operands, .. } => operands,
            _ => &[],
        }
    }
}

impl Extent {
    fn of(strides: &[usize]) -> Self {
        match strides.iter().filter(|&&stride| stride == 0).count() {
            0 => Self::Whole,
            repeated if repeated == strides.len() => Self::Single,
            _ => Self::Broadcast,
        }
    }
}

impl<T: Computed> Program<T> {
    pub fn new(level: Level, formula: &Formula, layout: Layout) -> Self {
        let terms = formula.terms();
        let step = |action| Step { action, register: 0, fetches: None, branch: None };
        let mut steps: Vec<Step<T>> =
            terms.iter().map(|term| step(Action::of(term, terms, &layout))).collect();
        let mut results = Vec::with_capacity(formula.results().len());
        for (index, mut result) in
            formula.results().iter().map(|&result| result as usize).enumerate()
        {
            if !matches!(steps[result].action, Action::Compute { target: None, .. }) {
                steps.push(step(Action::compute(COPY, [result; 3])));
                result = steps.len() - 1;
            }
            if let Action::Compute { target, .. } = &mut steps[result].action {
                *target = Some(index);
            }
            results.push(result);
        }
        join_pairs(&mut steps);
        let registers = allocate_registers(&mut steps, &results);
        branches::mark(&mut steps, &results);
        share_fetching(&mut steps);
        let per_eight: usize = terms.iter().map(|term| cost(term.primitive)).sum();
        let cycles = (layout.size() / 8).saturating_mul(per_eight);
        Self { level, layout, steps, results, registers, cycles }
    }
}

/// A cheap step costs little more than its loads and stores, so one with a single reader joins that.
fn join_pairs<T: Computed>(steps: &mut [Step<T>]) {
    let mut reads = vec![0; steps.len()];
    for step in &*steps {
        if let Action::Compute { primitive, operands, .. } = step.action {
            operands[..primitive.arity().max(1)].iter().for_each(|&operand| reads[operand] += 1);
        }
    }
    for index in 0..steps.len() {
        let Action::Compute { primitive: second, operands: [x, y, _], target, .. } =
            steps[index].action
        else {
            continue;
        };
        for (inner, c) in [(x, y), (y, x)] {
            if let Action::Compute { primitive, operands: [a, b, _], target: None, .. } =
                steps[inner].action
                && let Some(primitive) = T::pair(primitive, second).filter(|_| reads[inner] == 1)
            {
                let function = T::row_function(primitive);
                steps[index].action =
                    Action::Compute { primitive, function, operands: [a, b, c], target };
                steps[inner].action = Action::Joined;
                break;
            }
        }
    }
}

/// Memory would stand idle during the steps that read only registers, so the slowest fetch ahead.
fn share_fetching<T>(steps: &mut [Step<T>]) {
    let whole_input = |step: &Step<T>| match step.action {
        Action::Load { input, extent: Extent::Whole } => Some(input),
        _ => None,
    };
    let inputs: Vec<usize> = steps.iter().filter_map(whole_input).collect();
    let cost_of = |step: &Step<T>| match step.action {
        Action::Compute { primitive, .. } if step.branch.is_none() => cost(primitive),
        _ => 0,
    };
    let mut by_cost: Vec<_> = steps.iter_mut().collect();
    by_cost.sort_by_key(|step| cost_of(step));
    by_cost.into_iter().rev().zip(inputs).for_each(|(step, input)| step.fetches = Some(input));
}

/// Reuses each register after its last reader, and returns how many are needed.
fn allocate_registers<T: Computed>(steps: &mut [Step<T>], results: &[usize]) -> usize {
    const NEVER: usize = usize::MAX;
    let mut last_reader = vec![NEVER; steps.len()];
    for (index, step) in steps.iter().enumerate() {
        step.action.operands().iter().for_each(|&operand| last_reader[operand] = index);
    }
    results.iter().for_each(|&result| last_reader[result] = NEVER);
    let (mut free, mut count) = (Vec::new(), 0);
    for index in 0..steps.len() {
        // Taken before the operands are freed: a uniform one would be overwritten while still read.
        steps[index].register = free.pop().unwrap_or(count);
        count = count.max(steps[index].register + 1);
        for &operand in steps[index].action.operands() {
            if last_reader[operand] == index {
                last_reader[operand] = NEVER;
                free.push(steps[operand].register);
            }
        }
    }
    count
}
