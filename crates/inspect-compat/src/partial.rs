//! The arguments that a `functools.partial` or a bound method holds.

/// Arguments given ahead of a call.
///
/// ```
/// use livescope_inspect_compat::Partial;
///
/// // partial(partial(f, Placeholder, 2, k=0), 1, 3, k=4)
/// let inner = Partial { args: vec![None, Some(2)], keywords: vec![("k", 0)] };
/// let outer = Partial { args: vec![Some(1), Some(3)], keywords: vec![("k", 4)] };
/// assert_eq!(inner.apply(outer), Partial { args: vec![Some(1), Some(2), Some(3)], keywords: vec![("k", 4)] });
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partial<N, V> {
    /// The positional arguments. `None` is a `functools.Placeholder`.
    pub args: Vec<Option<V>>,
    /// The keyword arguments, each name once.
    pub keywords: Vec<(N, V)>,
}

impl<N, V> Default for Partial<N, V> {
    fn default() -> Self {
        Self { args: Vec::new(), keywords: Vec::new() }
    }
}

impl<N: PartialEq, V> Partial<N, V> {
    /// The arguments that result from calling this partial with `later`. Its positional arguments fill the
    /// placeholders and then follow, and its keywords override.
    pub fn apply(mut self, later: Self) -> Self {
        let mut args = later.args.into_iter();
        for placeholder in self.args.iter_mut().filter(|arg| arg.is_none()) {
            *placeholder = args.next().flatten();
        }
        self.args.extend(args);
        let held = self.keywords.len();
        for (name, value) in later.keywords {
            match self.keywords[..held].iter_mut().find(|(other, _)| *other == name) {
                Some((_, earlier)) => *earlier = value,
                None => self.keywords.push((name, value)),
            }
        }
        self
    }
}
