//! `Custom`: an operator whose rules and kernels are callbacks that a frontend has registered with
//! `MXCustomOpRegister`, such as Python's `CustomOpProp` and `CustomOp`.

mod backward;
mod callback_list;
mod custom;
mod instance;
mod legacy;
mod lists;
mod properties;
mod storage;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
