#![no_main]

// The metadata ends at the first zero byte, and the samples follow.
libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    let mut parts = content.splitn(2, |&byte| byte == 0);
    let folder = tempfile::tempdir().unwrap();
    let meta = folder.path().join("x.sigmf-meta");
    std::fs::write(&meta, parts.next().unwrap_or_default()).unwrap();
    std::fs::write(meta.with_extension("sigmf-data"), parts.next().unwrap_or_default()).unwrap();
    if let Ok(data) = polyad_io::sigmf::read(&meta) {
        assert_eq!(data.check(), Ok(()));
    }
});
