//! The library's flags for the calls of one thread.

use crate::Result;
use crate::library::api;

#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    pub is_recording: bool,
    pub is_training: bool,
    /// Scalars and empty arrays exist. Otherwise a result of rank 0 has the shape `[1]`.
    pub is_numpy: bool,
}

impl Mode {
    pub const NUMPY: Self = Self { is_recording: false, is_training: false, is_numpy: true };

    pub fn during<T>(self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let api = api()?;
        let setters =
            [api.MXAutogradSetIsRecording, api.MXAutogradSetIsTraining, api.MXSetIsNumpyShape];
        let mut flags = [self.is_recording, self.is_training, self.is_numpy].map(i32::from);
        let mut swap = || {
            // SAFETY: each takes a flag, and room for the former one.
            let set = |(set, flag): (&unsafe extern "C" fn(_, _) -> _, &mut i32)| unsafe {
                api.check(set(*flag, &raw mut *flag))
            };
            setters.iter().zip(&mut flags).try_for_each(set)
        };
        swap()?;
        let result = body();
        swap().and(result)
    }
}
