//! Reading and skipping records agree, from the start of a file and from its middle.

#![no_main]

use remx_files::Input;
use remx_fuzz::file_with;
use remx_recordio::{Reader, RecordFile};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = RecordFile::open(&Input::new(file_with(bytes)).unwrap()) else { return };
    for start in [0, file.next_start(file.length() / 2).unwrap()] {
        let [mut reader, mut skipper] = [(); 2].map(|()| Reader::at(file.clone(), start));
        let mut record = Vec::new();
        loop {
            let outcome = reader.read(&mut record);
            assert_eq!((&outcome, reader.position()), (&skipper.skip(), skipper.position()));
            assert!(record.len() <= bytes.len());
            if outcome != Ok(true) {
                break;
            }
        }
    }
});
