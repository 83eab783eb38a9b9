//! A function's parameters, and how a call fills them.

use smallvec::SmallVec;

/// Binding this many parameters allocates nothing.
const INLINE: usize = 8;

/// The parameters of a Python function, with names of any type `N`.
///
/// ```
/// use livescope_inspect_compat::Signature;
///
/// // def f(a, b=2, *rest, c): ...
/// let f = Signature { positional: &["a", "b"], keyword_only: &["c"], varargs: Some(&"rest"), ..Signature::EMPTY };
/// let default = |index| (index == 1).then_some(2);
///
/// let call = f.bind([1], [(&"c", 3)], default).unwrap();
/// assert_eq!(call.values().collect::<Vec<_>>(), [&1, &2, &3]);
///
/// let error = f.bind([1], [], default).unwrap_err();
/// assert_eq!(error.to_string(), "missing 1 required keyword-only argument: 'c'");
/// ```
#[derive(Debug)]
pub struct Signature<'a, N> {
    /// The parameters that can be passed by position.
    pub positional: &'a [N],
    /// How many of them stand before the `/`.
    pub positional_only: usize,
    /// The parameters after the `*`.
    pub keyword_only: &'a [N],
    /// The name of `*args`.
    pub varargs: Option<&'a N>,
    /// The name of `**kwargs`.
    pub varkw: Option<&'a N>,
}

/// What the parameters hold at the start of a call.
#[derive(Debug)]
pub struct Binding<'a, N, V> {
    values: SmallVec<[Option<V>; INLINE]>,
    /// What `*args` collects.
    pub extra_positional: Vec<V>,
    /// What `**kwargs` collects.
    pub extra_keywords: Vec<(&'a N, V)>,
}

impl<N, V> Binding<'_, N, V> {
    /// One value for each of [`Signature::named`].
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.values.iter().flatten()
    }
}

/// Why the arguments do not match the parameters. It displays as CPython's message, without the function's name.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BindError<'a, N> {
    /// No parameter takes this keyword.
    UnexpectedKeyword(&'a N),
    /// These stand before the `/` but were passed by name.
    PositionalOnlyByKeyword(Vec<&'a N>),
    /// This parameter was passed twice.
    MultipleValues(&'a N),
    /// There are more positional arguments than parameters.
    TooManyPositional {
        /// How many positional parameters have no default.
        required: usize,
        /// How many there are.
        most: usize,
        /// How many were passed.
        given: usize,
        /// How many keyword-only arguments were passed too.
        keyword_only_given: usize,
    },
    /// These positional parameters have no value.
    MissingPositional(Vec<&'a N>),
    /// These keyword-only parameters have no value.
    MissingKeywordOnly(Vec<&'a N>),
}

impl<'a, N: PartialEq> Signature<'a, N> {
    /// The signature of `lambda: 0`.
    pub const EMPTY: Self =
        Self { positional: &[], positional_only: 0, keyword_only: &[], varargs: None, varkw: None };

    /// The positional parameters, then the keyword-only ones. Indices count in this order.
    pub fn named(&self) -> impl Iterator<Item = &'a N> + use<'a, N> {
        self.positional.iter().chain(self.keyword_only)
    }

    /// The index of the parameter that the keyword `name` fills.
    #[inline]
    pub fn keyword_index(&self, name: &N) -> Option<usize> {
        let by_position = self.positional_only.min(self.positional.len());
        let among = |names: &[N], first| Some(first + names.iter().position(|parameter| parameter == name)?);
        among(self.keyword_only, self.positional.len())
            .or_else(|| among(&self.positional[by_position..], by_position))
    }

    /// Fills the parameters as CPython does. If the call has several errors, it reports the same one.
    ///
    /// The keywords must be distinct. `default` gives the default of the parameter at an index.
    #[inline]
    pub fn bind<V>(
        &self,
        args: impl IntoIterator<Item = V>,
        keywords: impl IntoIterator<Item = (&'a N, V)>,
        mut default: impl FnMut(usize) -> Option<V>,
    ) -> Result<Binding<'a, N, V>, BindError<'a, N>> {
        let most = self.positional.len();
        let count = most + self.keyword_only.len();
        let mut storage = if count <= INLINE {
            SmallVec::from_buf_and_len([const { None }; INLINE], count)
        } else {
            std::iter::repeat_with(|| None).take(count).collect()
        };
        let values = storage.as_mut_slice();
        let mut extra_positional = Vec::new();
        for (index, arg) in args.into_iter().enumerate() {
            if index < most { values[index] = Some(arg) } else { extra_positional.push(arg) }
        }

        let mut extra_keywords = Vec::new();
        let mut keywords = keywords.into_iter();
        while let Some((name, value)) = keywords.next() {
            match self.keyword_index(name) {
                Some(index) if values[index].is_some() => return Err(BindError::MultipleValues(name)),
                Some(index) => values[index] = Some(value),
                None if self.varkw.is_some() => extra_keywords.push((name, value)),
                None => return Err(self.refuse_keyword(name, keywords.map(|(name, _)| name).collect())),
            }
        }
        if !extra_positional.is_empty() && self.varargs.is_none() {
            return Err(BindError::TooManyPositional {
                required: (0..most).filter(|&index| default(index).is_none()).count(),
                most,
                given: most + extra_positional.len(),
                keyword_only_given: values[most..].iter().flatten().count(),
            });
        }

        let mut is_complete = true;
        for (index, value) in values.iter_mut().enumerate().filter(|(_, value)| value.is_none()) {
            *value = default(index);
            is_complete &= value.is_some();
        }
        if !is_complete {
            return Err(self.missing(values));
        }
        Ok(Binding { values: storage, extra_positional, extra_keywords })
    }

    #[cold]
    fn refuse_keyword(&self, name: &'a N, later: Vec<&'a N>) -> BindError<'a, N> {
        let by_position = self.positional.iter().take(self.positional_only);
        let misused: Vec<_> = by_position.filter(|&other| other == name || later.contains(&other)).collect();
        if misused.is_empty() {
            BindError::UnexpectedKeyword(name)
        } else {
            BindError::PositionalOnlyByKeyword(misused)
        }
    }

    #[cold]
    fn missing<V>(&self, values: &[Option<V>]) -> BindError<'a, N> {
        let unfilled = |names: &'a [N], values: &[Option<V>]| -> Vec<&'a N> {
            names.iter().zip(values).filter(|(_, value)| value.is_none()).map(|(name, _)| name).collect()
        };
        match unfilled(self.positional, values) {
            names if names.is_empty() => {
                BindError::MissingKeywordOnly(unfilled(self.keyword_only, &values[self.positional.len()..]))
            }
            names => BindError::MissingPositional(names),
        }
    }
}
