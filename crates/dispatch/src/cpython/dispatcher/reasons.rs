//! The text of `last_miss`.

const MAX_SHOWN_CHANGES: usize = 10;

#[derive(Default)]
pub(super) struct Reasons {
    pub last_miss: Option<String>,
    /// Why earlier specialisations were dropped, until a new one has been compiled.
    pub function_changes: Option<Vec<String>>,
    pub compiler_changes: Option<Vec<String>>,
}

impl Reasons {
    /// `opaque_names` is given if the call is blind, and `argument_changes` if it had a stale specialisation.
    pub fn explain_miss(
        &mut self,
        opaque_names: Option<Vec<String>>,
        argument_changes: Option<Vec<String>>,
        specs: &str,
    ) {
        self.last_miss = Some(if let Some(names) = opaque_names {
            format!("nothing is kept, since livescope cannot see into {}", list(names))
        } else if let Some(changes) = argument_changes.or_else(|| self.function_changes.clone()) {
            list(changes)
        } else if let Some(changes) = self.compiler_changes.clone() {
            format!("the compiler changed: {}", list(changes))
        } else {
            format!("new specialisation: {specs}")
        });
    }

    pub fn forget_changes(&mut self) {
        (self.function_changes, self.compiler_changes) = (None, None);
    }
}

fn list(mut lines: Vec<String>) -> String {
    lines.dedup();
    if lines.is_empty() {
        return "something that it uses was replaced by an equal value".into();
    }
    if lines.len() > MAX_SHOWN_CHANGES {
        let more = lines.drain(MAX_SHOWN_CHANGES..).count();
        lines.push(format!("and {more} more"));
    }
    lines.join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_the_reason_until_something_is_compiled() {
        let mut reasons =
            Reasons { compiler_changes: Some(vec!["LEVEL: 1 -> 2".into()]), ..Reasons::default() };
        reasons.explain_miss(None, None, "x: int");
        assert_eq!(reasons.last_miss.as_deref(), Some("the compiler changed: LEVEL: 1 -> 2"));
        reasons.forget_changes();
        reasons.explain_miss(None, None, "x: int");
        assert_eq!(reasons.last_miss.as_deref(), Some("new specialisation: x: int"));
    }

    #[test]
    fn a_long_list_is_cut() {
        let lines = (0..24).map(|number| (number / 2).to_string()).collect();
        assert_eq!(list(lines), "0; 1; 2; 3; 4; 5; 6; 7; 8; 9; and 2 more");
    }
}
