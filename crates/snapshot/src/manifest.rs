//! What a fingerprint covers, name by name.

use std::fmt;

use crate::{Digest, Fingerprint};

/// A fingerprint, and the dependencies that explain it.
///
/// The dependencies form a graph with the owners: [`Dependency::enters`] and [`Owner::reads`] are its
/// edges, and it starts at `target`. It may have cycles.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Manifest {
    /// The cache key.
    pub fingerprint: Fingerprint,
    /// The interpreter's minor version, such as `3.12`.
    pub python: String,
    /// The function or class that was given. It owns itself.
    pub target: Dependency,
    /// Everything read, owner by owner, nearest first.
    pub dependencies: Vec<Dependency>,
    /// The functions, classes and modules that were entered.
    pub owners: Vec<Owner>,
}

impl Manifest {
    /// The dependencies that the fingerprint cannot fully see, the target included.
    pub fn opaque(&self) -> impl Iterator<Item = &Dependency> {
        self.distinct().filter(|dependency| dependency.opaque.is_some())
    }

    /// The dependencies whose insides the guard does not look at, the target included.
    pub fn unwatched(&self) -> impl Iterator<Item = &Dependency> {
        self.distinct().filter(|dependency| dependency.unwatched.is_some())
    }

    /// The target, then the dependencies, without those that repeat a name, its owner and its value.
    pub fn distinct(&self) -> impl Iterator<Item = &Dependency> {
        let mut seen = ahash::AHashSet::new();
        let entries = [&self.target].into_iter().chain(&self.dependencies);
        entries.filter(move |entry| {
            seen.insert((&entry.name, &entry.owner, entry.kind, entry.digest, &entry.unwatched))
        })
    }
}

/// A function, class or module that was entered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// Its qualified name, which need not be unique.
    pub name: String,
    /// The digest of its own code, without what it reads.
    pub digest: Digest,
    /// Its dependencies, as indices into [`Manifest::dependencies`].
    pub reads: std::ops::Range<usize>,
}

/// One name, and the value that it had.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Dependency {
    /// The name as written, such as `cfg.N`.
    pub name: String,
    /// The qualified name of the function that reads it, or of the class or module that holds it.
    pub owner: String,
    /// Where the name comes from.
    pub kind: DependencyKind,
    /// A number, `True`, `False` or `None` as Python prints it; else a description such as `<list>`.
    pub value: String,
    /// The digest of the value. It covers the code of functions in it, but not what they read.
    pub digest: Digest,
    /// What in the value the fingerprint cannot see, if anything.
    pub opaque: Option<String>,
    /// What in the value the guard watches only by identity, if anything.
    pub unwatched: Option<String>,
    /// The definitions in the value, as indices into [`Manifest::owners`]. Those in a container that
    /// several dependencies share are listed for the first.
    pub enters: Vec<usize>,
}

/// Where a dependency's name comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DependencyKind {
    /// The function or class that was given.
    Target,
    /// A global, or a name that is not defined.
    Global,
    /// A builtin.
    Builtin,
    /// A variable of an enclosing function.
    Closure,
    /// The receiver, or a given argument.
    Parameter,
    /// An import inside the function.
    Import,
    /// A parameter's default.
    Default,
    /// The annotation of a parameter, a result or a field.
    Annotation,
    /// A member of a class or module that counts whole.
    Member,
}

impl DependencyKind {
    pub(crate) const ALL: [Self; 9] = [
        Self::Target,
        Self::Global,
        Self::Builtin,
        Self::Closure,
        Self::Parameter,
        Self::Import,
        Self::Default,
        Self::Annotation,
        Self::Member,
    ];

    /// The word for it in manifests and in Python.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Target => "target",
            Self::Global => "global",
            Self::Builtin => "builtin",
            Self::Closure => "closure",
            Self::Parameter => "parameter",
            Self::Import => "import",
            Self::Default => "default",
            Self::Annotation => "annotation",
            Self::Member => "member",
        }
    }
}

impl fmt::Display for DependencyKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}
