//! The time of each kernel at each site, the flow of values between them, and the slow ways taken.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use remx_abi::{Mode, Result, Traits, priority};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{Value as Json, json};

use super::scaling::{BestCalls, threads_to_plan_for};
use super::site::{Site, current_place, with_site};
use super::{Place, TIMES, does};
use crate::array::Array;
use crate::base::Mutex;
use crate::base::cache::Key;
use crate::device::gpu;
use crate::engine::Launch;
use crate::engine::threads::model::Recording;
use crate::graph::{Label, Op};
use crate::operator::Handler;

/// What a thread's time inside the library went to.
#[derive(Clone, Copy)]
enum Account {
    Kernels,
    Planning,
    Observing,
}

thread_local! {
    static SPENT: Cell<[f64; 3]> = const { Cell::new([0.0; 3]) };
    /// A hash of the last kernel's name and layer, if that ran in the call that is being made.
    static LAST_KERNEL: Cell<Option<u64>> = const { Cell::new(None) };
}

pub(super) fn end_call() {
    LAST_KERNEL.set(None);
}

/// This thread's seconds so far in kernels, in planning graphs, and in being observed.
pub fn seconds_spent() -> [f64; 3] {
    SPENT.get()
}

struct Stopwatch(Instant, f64);

impl Stopwatch {
    fn start() -> Self {
        Self(Instant::now(), SPENT.get().iter().sum())
    }

    /// Books and returns the time that nothing inside it has booked.
    fn book(&self, account: Account) -> f64 {
        let mut spent = SPENT.get();
        let own = self.0.elapsed().as_secs_f64() - (spent.iter().sum::<f64>() - self.1);
        spent[account as usize] += own;
        SPENT.set(spent);
        own
    }
}

pub(super) fn as_overhead<R>(work: impl FnOnce() -> R) -> R {
    let (stopwatch, result) = (Stopwatch::start(), work());
    stopwatch.book(Account::Observing);
    result
}

#[derive(Default)]
struct Row {
    facts: Json,
    calls: u64,
    /// The calls that have directly followed one of the same kernel for the same layer.
    repeats: u64,
    seconds: f64,
    /// For each input, the [`Maker`] that it last had.
    sources: Vec<Maker>,
    scaling: BestCalls,
}

#[derive(Default)]
struct Table {
    numbers: FxHashMap<Box<[u8]>, usize>,
    rows: Vec<Row>,
}

impl Table {
    fn calls(&self, key: &Key) -> u64 {
        self.numbers.get(key.bytes()).map_or(0, |&number| self.rows[number].calls)
    }

    fn add(&mut self, key: &Key, seconds: f64, facts: impl FnOnce() -> Json) -> usize {
        let number = self.numbers.get(key.bytes()).copied().unwrap_or_else(|| {
            self.numbers.insert(key.bytes().into(), self.rows.len());
            self.rows.push(Row { facts: facts(), ..Row::default() });
            self.rows.len() - 1
        });
        self.rows[number].calls += 1;
        self.rows[number].seconds += seconds;
        number
    }

    fn to_json(&self) -> Json {
        let source = |&maker: &Maker| Some([(maker >> 32).checked_sub(1)?, maker & 0xffff_ffff]);
        let row = |Row { facts, calls, repeats, seconds, sources, scaling }: &Row| {
            let mut row = facts.clone();
            (row["calls"], row["seconds"]) = (json!(calls), json!(seconds));
            (row["repeats"], row["scaling"]) = (json!(repeats), scaling.to_json());
            row["sources"] = json!(sources.iter().map(source).collect::<Vec<_>>());
            row
        };
        self.rows.iter().map(row).collect()
    }
}

/// The row that last wrote a storage, counted from 1, and in the low half which of its outputs it was.
type Maker = u64;

static KERNELS: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);
static DETOURS: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);

/// All that has been timed, as `RemxObservations` describes it.
pub fn observations() -> String {
    let (kernels, detours) = (KERNELS.lock().to_json(), DETOURS.lock().to_json());
    json!({ "kernels": kernels, "detours": detours }).to_string()
}

fn key_of(site: &Site, place: Place, name: &str) -> Key {
    let mut key = Key::default();
    let numbers = [place.map_or(usize::MAX, |it| it as usize), site.step, site.is_backward.into()];
    numbers.into_iter().for_each(|number| key.number(number));
    let texts = [site.label.layer.as_deref(), site.label.operator, Some(name)];
    texts.into_iter().for_each(|text| key.text(text.unwrap_or_default()));
    key
}

fn describe_site(site: &Site, place: Place) -> Json {
    let part =
        |label: &Label| json!({ "layer": label.layer.as_deref(), "operator": label.operator });
    let parts: Vec<Json> = site.label.parts().iter().map(part).collect();
    json!({ "place": place, "is_backward": site.is_backward, "parts": parts })
}

pub(super) fn describe_array(array: &Array) -> Json {
    let (dtype, storage) = (array.dtype().name(), array.storage_kind().name());
    json!({ "shape": array.shape(), "dtype": dtype, "storage": storage, "bytes": array.bytes() })
}

fn describe_kernel(site: &Site, op: &Op, launch: &Launch) -> Json {
    let mut facts = describe_site(site, site.place);
    let is_used = |index: usize| launch.unused.get(index) != Some(&true);
    let outputs = launch.outputs.iter().enumerate();
    let attrs = op.config.attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str()));
    facts["kernel"] = op.config.name().into();
    facts["library"] = op.library(launch.handler).into();
    if op.config.operator.priority >= priority::USER {
        facts["defined_by"] = op.library(Handler::Own).into();
    }
    facts["attrs"] = attrs.collect();
    facts["inputs"] = launch.inputs.iter().map(|input| describe_array(input)).collect();
    facts["outputs"] = outputs.map(|(i, out)| is_used(i).then(|| describe_array(out))).collect();
    facts
}

#[cold]
pub(crate) fn time_kernel(
    op: &Arc<Op>,
    launch: &Launch,
    run: fn(&Arc<Op>, &Launch) -> Result<()>,
) -> Result<()> {
    let is_away = op.mode.has(Mode::GPU) && !op.is_on_gpu && !op.config.has(Traits::ANY_DEVICE);
    let (key, threads) = as_overhead(|| {
        let mut key = with_site(|site| key_of(site, site.place, op.config.name()));
        launch.operands(op).for_each(|(array, _)| key.tensor(array.shape(), array.dtype()));
        let calls = KERNELS.lock().calls(&key);
        (key, threads_to_plan_for(calls))
    });
    let detour = is_away.then(|| detour(Detour::Cpu, op.config.name(), [])).flatten();
    let stopwatch = Stopwatch::start();
    let (outcome, loops) = Recording::of(threads, || run(op, launch));
    if let Some(output) = launch.outputs.first().filter(|output| output.has_gpu_memory()) {
        // A GPU that has failed says so again when the array is read.
        let _ = gpu::synchronize(output.device().id);
    }
    let seconds = stopwatch.book(Account::Kernels);
    drop(detour);
    as_overhead(|| {
        let number = with_site(|site| add_kernel(site, &key, op, launch, seconds));
        let cost = loops.cost(Duration::from_secs_f64(seconds.max(0.0)));
        KERNELS.lock().rows[number].scaling.add(threads, cost);
    });
    outcome
}

/// Returns the number of its row.
fn add_kernel(site: &Site, key: &Key, op: &Op, launch: &Launch, seconds: f64) -> usize {
    let mut table = KERNELS.lock();
    let number = table.add(key, seconds, || describe_kernel(site, op, launch));
    let hash = Some(FxBuildHasher.hash_one((op.config.name(), &site.label.layer)));
    table.rows[number].repeats += u64::from(LAST_KERNEL.replace(hash) == hash);
    let sources = &mut table.rows[number].sources;
    sources.clear();
    sources.extend(launch.inputs.iter().map(|input| input.storage().maker.load(Relaxed)));
    for (index, output) in (0..).zip(launch.outputs) {
        output.storage().maker.store((number as Maker + 1) << 32 | index, Relaxed);
    }
    number
}

/// A cost that the user may be able to avoid.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detour {
    /// A graph is compiled.
    Plan,
    /// An operator runs on dense copies of sparse operands.
    Dense,
    /// An operator runs on copies of operands that are on a GPU.
    Cpu,
}

/// Times a detour until it is dropped.
pub(crate) struct Timer {
    kind: Detour,
    key: Key,
    facts: Json,
    stopwatch: Stopwatch,
}

#[inline]
pub(crate) fn detour<'a>(
    kind: Detour,
    operator: &str,
    shapes: impl IntoIterator<Item = &'a [usize]>,
) -> Option<Box<Timer>> {
    does(TIMES).then(|| start_detour(kind, operator, shapes.into_iter().collect()))
}

#[cold]
fn start_detour(kind: Detour, operator: &str, shapes: Vec<&[usize]>) -> Box<Timer> {
    let (place, name) = (current_place(), ["plan", "dense", "cpu"][kind as usize]);
    let (mut key, mut facts) =
        with_site(|site| (key_of(site, place, operator), describe_site(site, place)));
    key.text(name);
    shapes.iter().for_each(|shape| key.tensor(shape, remx_abi::DType::U8));
    (facts["kind"], facts["operator"]) = (name.into(), operator.into());
    facts["shapes"] = json!(shapes);
    Box::new(Timer { kind, key, facts, stopwatch: Stopwatch::start() })
}

impl Drop for Timer {
    fn drop(&mut self) {
        let seconds = match self.kind {
            Detour::Plan => self.stopwatch.book(Account::Planning),
            Detour::Dense | Detour::Cpu => self.stopwatch.0.elapsed().as_secs_f64(),
        };
        DETOURS.lock().add(&self.key, seconds, || self.facts.take());
    }
}
