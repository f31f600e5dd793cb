//! The cuRAND generators behind `OpResource::get_gpu_rand_states`.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use remx_sdk::gpu::{Buffer, Grid, Module};
use remx_sdk::{Device, Random, Result};

use crate::entry_points::Object;

/// `MX_NUM_GPU_RANDOM_STATES`, and the bytes of a `curandStatePhilox4_32_10_t`.
const COUNT: usize = 32768;
const STATE_BYTES: usize = 64;

/// A state is a counter, four numbers that are ready, a key, and zeros.
const SOURCE: &str = r#"
typedef unsigned long long u64;
__device__ u64 mixed(u64 x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9, x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}
extern "C" __global__ void seed(u64 *states, u64 seed, u64 draw) {
    const u64 index = blockIdx.x * blockDim.x + threadIdx.x, key = mixed(mixed(seed + 1) + draw);
    const u64 state[8] = {0, index, mixed(key + 2 * index), mixed(key + 2 * index + 1), key};
    for (int word = 0; word < 8; ++word) states[8 * index + word] = state[word];
}
"#;

/// A GPU's generators. They follow from `random`, or without it go on from the last call.
pub fn generators(gpu: Device, random: Option<Random>) -> Result<Object> {
    static MODULE: LazyLock<Result<Module>> = LazyLock::new(|| Module::compile(SOURCE));
    static STATES: Mutex<BTreeMap<i32, Buffer>> = Mutex::new(BTreeMap::new());
    let mut all = STATES.lock().unwrap_or_else(PoisonError::into_inner);
    let is_new = !all.contains_key(&gpu.id);
    if is_new {
        all.insert(gpu.id, Buffer::new(COUNT * STATE_BYTES, gpu)?);
    }
    let states = all[&gpu.id].data();
    if let Some([seed, draw]) = random.map(|random| random.key()).or(is_new.then_some([0; 2])) {
        let module = MODULE.as_ref().map_err(Clone::clone)?;
        // SAFETY: the grid has exactly one thread for each state.
        unsafe { module.launch("seed", gpu, Grid::covering(COUNT), &[&states, &seed, &draw]) }?;
    }
    Ok(states.cast())
}
