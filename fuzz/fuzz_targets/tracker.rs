#![no_main]

use polyad::ndarray::ArrayD;
use polyad::with_tracker;
use polyad_io::tracker_file;

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    if let Ok(mut tracker) = tracker_file::from_bytes(&polyad_fuzz::archive(content)) {
        with_tracker!(&mut tracker, tracker => {
            let shape: Vec<usize> = tracker.factors().iter().map(|factor| factor.nrows()).collect();
            drop(tracker.update(&ArrayD::<f64>::ones(shape)));
        });
    }
});
