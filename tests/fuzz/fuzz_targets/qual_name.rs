//! Any text is a name or an error, and a name survives printing and parsing.

#![no_main]

use libfuzzer_sys::fuzz_target;
use livescope_qual_names::QualName;

fuzz_target!(|text: &str| {
    if let Ok(name) = text.parse::<QualName>() {
        assert_eq!(name.to_string().parse::<QualName>().ok().as_ref(), Some(&name), "printed as {name}");
        assert!(name.owner_set().iter().all(|owner| name.starts_with(owner)));
        let _ = (name.support_set(), name.ssf());
    }
});
