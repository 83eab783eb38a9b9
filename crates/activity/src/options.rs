//! What the analysis must be told about a tree.

/// What the text of a tree does not say about how it runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    pub(crate) is_live_function: bool,
    pub(crate) class: Option<&'a str>,
    pub(crate) defers_annotations: bool,
}

impl<'a> Options<'a> {
    /// The tree defines a function that already exists, so only its body is still to run.
    ///
    /// `class` is the innermost class around it, whose name its private names carry.
    pub fn live_function(self, class: Option<&'a str>) -> Self {
        Self { is_live_function: true, class, ..self }
    }

    /// Whether the annotations of functions, classes and modules run when they are first asked for, as they
    /// do from Python 3.14 on. By default they run where they are written.
    pub fn deferred_annotations(self, defers_annotations: bool) -> Self {
        Self { defers_annotations, ..self }
    }
}
