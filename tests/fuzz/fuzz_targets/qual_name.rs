//! Any text is a name or an error, and a name survives printing and parsing.

#![no_main]

use libfuzzer_sys::fuzz_target;
use livescope_qual_names::QualName;

fuzz_target!(|text: &str| {
    if let Ok(name) = text.parse::<QualName>() {
        let printed = name.to_string();
        // Keys print by `repr`, which for `...` and `1e999` is the name of a variable.
        if !["[Ellipsis]", "inf]", "infj]"].iter().any(|word| printed.contains(word)) {
            assert_eq!(printed.parse::<QualName>().ok().as_ref(), Some(&name), "printed as {printed}");
        }
        assert!(name.owner_set().iter().all(|owner| name.starts_with(owner)));
        let _ = (name.support_set(), name.ssf());
    }
});
