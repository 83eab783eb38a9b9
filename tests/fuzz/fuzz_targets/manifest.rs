//! Any text is a manifest or an error, and manifests survive writing and can be compared.

#![no_main]

use libfuzzer_sys::fuzz_target;
use livescope_manifest::{Manifest, diff};

fuzz_target!(|text: &str| {
    // A null byte parts two manifests.
    let manifests: Vec<Manifest> = text.splitn(2, '\0').filter_map(read).collect();
    if let [old, new] = manifests.as_slice() {
        for change in diff(old, new).iter().chain(&diff(new, old)) {
            assert!(!change.to_string().is_empty());
        }
    }
});

fn read(text: &str) -> Option<Manifest> {
    let manifest = Manifest::from_json(text).ok()?;
    let written = manifest.to_json();
    let again = Manifest::from_json(&written).expect("a written manifest can be read");
    assert_eq!(again.to_json(), written);
    assert!(diff(&manifest, &again).is_empty());
    Some(manifest)
}
