//! The four fields of `getargspec`, and how a partial changes them.

use crate::Partial;

/// Positional parameters with names of type `N` and defaults of type `V`.
///
/// ```
/// use livescope_inspect_compat::{ArgSpec, Partial};
///
/// // partial(lambda a, b=2, c=3: ..., 1, c=5)
/// let spec = ArgSpec { args: vec!["a", "b", "c"], varargs: None, keywords: None, defaults: vec![2, 3] };
/// let left = spec.after(Partial { args: vec![Some(1)], keywords: vec![("c", 5)] }).unwrap();
/// assert_eq!((left.args, left.defaults), (vec!["b", "c"], vec![2, 5]));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArgSpec<N, V> {
    /// The parameters that can be passed by position.
    pub args: Vec<N>,
    /// The name of `*args`.
    pub varargs: Option<N>,
    /// The name of `**kwargs`.
    pub keywords: Option<N>,
    /// The defaults of the last parameters.
    pub defaults: Vec<V>,
}

/// Why an [`ArgSpec`] cannot describe a partial.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArgSpecError<N> {
    /// The partial's keyword is none of the remaining positional parameters, and there is no `**kwargs`.
    #[error("the partial's keyword '{0}' is not a positional parameter, and the function has no **kwargs")]
    UnknownKeyword(N),
    /// This parameter has no default but follows one that has.
    #[error("'{0}' has no default but follows a parameter that has one, which an ArgSpec cannot express")]
    RequiredAfterDefault(N),
}

impl<N: PartialEq, V> ArgSpec<N, V> {
    /// The parameters that `partial` leaves open. Its keywords become defaults.
    pub fn after(self, partial: Partial<N, V>) -> Result<Self, ArgSpecError<N>> {
        let (varargs, keywords) = (self.varargs, self.keywords);
        let mut given = partial.args.into_iter();
        let mut open: Vec<(N, Option<V>)> = with_defaults(self.args, self.defaults)
            .filter_map(|(name, default)| match given.next() {
                Some(Some(_)) => None,
                // A placeholder must be filled.
                Some(None) => Some((name, None)),
                None => Some((name, default)),
            })
            .collect();
        for (keyword, value) in partial.keywords {
            match open.iter_mut().find(|(name, _)| *name == keyword) {
                Some((_, default)) => *default = Some(value),
                None if keywords.is_some() => {}
                None => return Err(ArgSpecError::UnknownKeyword(keyword)),
            }
        }
        let mut spec = Self { args: Vec::new(), varargs, keywords, defaults: Vec::new() };
        for (name, default) in open {
            if default.is_none() && !spec.defaults.is_empty() {
                return Err(ArgSpecError::RequiredAfterDefault(name));
            }
            spec.args.push(name);
            spec.defaults.extend(default);
        }
        Ok(spec)
    }

    /// Binds a call without checking it: first the keywords, then `args` to the remaining parameters, then the
    /// defaults. Extra arguments are dropped, and missing ones are left out.
    pub fn bind_leniently(self, args: impl IntoIterator<Item = V>, keywords: Vec<(N, V)>) -> Vec<(N, V)> {
        let mut args = args.into_iter().fuse();
        let rest: Vec<_> = with_defaults(self.args, self.defaults)
            .filter(|(name, _)| keywords.iter().all(|(keyword, _)| keyword != name))
            .filter_map(|(name, default)| Some((name, args.next().or(default)?)))
            .collect();
        keywords.into_iter().chain(rest).collect()
    }
}

/// Lines the defaults up with the last names, as CPython does even when there are too many.
pub(crate) fn with_defaults<N, V>(names: Vec<N>, defaults: Vec<V>) -> impl Iterator<Item = (N, Option<V>)> {
    let (required, surplus) =
        (names.len().saturating_sub(defaults.len()), defaults.len().saturating_sub(names.len()));
    let defaults = defaults.into_iter().skip(surplus).map(Some);
    names.into_iter().zip(std::iter::repeat_with(|| None).take(required).chain(defaults))
}
