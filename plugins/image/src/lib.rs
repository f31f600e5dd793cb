//! The image operators of remx. An image has the shape (height, width, channels).

mod border;
mod colour;
mod decode;
mod geometry;
mod layout;
mod legacy_decode;
mod resize;
mod tensor;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
