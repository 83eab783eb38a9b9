//! What the instances of a class hold, and so how they are read.

use std::cell::Cell;
use std::rc::Rc;

use livescope_inspect_compat::cpython::Registration;
use livescope_runtime::class::{self, is_unhashable, member as class_member};
use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::{is_written_in_python, module_name, native_base, qualname, stored};
use crate::cpython::guard::Address;
use crate::cpython::walk::{Object, Walk, known};

/// What an instance holds besides its dictionary and slots.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    Nothing,
    Scalar,
    List,
    Tuple,
    Dict,
    Set,
    OrderedDict,
    DefaultDict,
    Deque,
    /// It is these attributes, and no more.
    Fields(&'static [&'static str]),
    /// It is these attributes, and any that its user has put on it, as on a function.
    Wrapper(&'static [&'static str]),
    /// It is the function that it wraps, and any attributes that its user has put on it. It keeps results.
    Memoizer,
    /// It only takes output or orders threads.
    Output,
    /// It is `os.environ`.
    Environment,
    /// It shows the one mapping that it refers to.
    MappingView,
    /// It never changes, and is what it pickles as.
    Frozen,
    /// Only its buffer or the pickle protocol can tell.
    Foreign,
}

/// How far a class departs from the pickling of its built-in base.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pickling {
    Inherited,
    OwnState,
    OwnReduce,
}

pub(crate) struct Layout<'py> {
    pub class: Bound<'py, PyType>,
    pub contents: Contents,
    /// Whether the class is the very one that its contents are known by, and not a subclass.
    pub is_exact: bool,
    pub is_library: bool,
    pub registration: Option<Registration<'py>>,
    /// Whether code can tell one instance under two names from two equal ones.
    pub has_identity: bool,
    /// Whether its buffer, if it has one, is all that an instance holds besides its attributes.
    pub is_only_a_buffer: bool,
    /// What the rows of the class and its bases say.
    pub scratch: Vec<&'static str>,
    pub scratch_members: Vec<&'static str>,
    pub hidden: Vec<&'static [known::HiddenAttribute]>,
    pub reader: Option<known::Reader>,
    pub unwatched: Option<&'static str>,
    /// Whether a row says all that counts of an instance.
    pub is_described: bool,
    /// Whether a store into an instance runs no code. It is worked out on first use.
    pub stores_plainly: Cell<Option<bool>>,
    pub may_have_padding: bool,
    /// Whether it has a `write`, as a stream has.
    pub can_be_written_to: bool,
    pub pickling: Pickling,
    pub bookkeeping: Bookkeeping,
    /// The names and descriptors of the `__slots__`.
    pub slots: Vec<(Object<'py>, Object<'py>)>,
}

fn compares_by_identity(class: &Bound<'_, PyType>) -> bool {
    let py = class.py();
    let equals = |class| class_member(class, intern!(py, "__eq__")).map(|member| Address::of(&member));
    equals(class) == equals(&py.get_type::<PyAny>())
}

impl<'py> Walk<'_, 'py> {
    pub(crate) fn layout(&mut self, class: &Bound<'py, PyType>) -> Rc<Layout<'py>> {
        if let Some(known) = self.layouts.get(&Address::of(class)) {
            return known.clone();
        }
        let layout = Rc::new(self.find_layout(class));
        self.layouts.insert(Address::of(class), layout.clone());
        layout
    }

    fn find_layout(&mut self, class: &Bound<'py, PyType>) -> Layout<'py> {
        let py = self.py;
        let native = native_base(class);
        let (mut listed, mut is_enum, mut own_slots) = (None, false, Vec::new());
        let mut rows = Vec::new();
        for base in class::mro(class).iter().filter_map(|base| base.cast_into::<PyType>().ok()) {
            let (module, name) = (module_name(&base), qualname(&base));
            // A user's package may have a library's name.
            let row = known::row(&module, &name)
                .filter(|_| !is_written_in_python(&base) || self.libraries.is_installed(&module))
                .or_else(|| is_written_in_python(&base).then(|| known::row_of_decorated(&base))?);
            rows.extend(row);
            is_enum |= module == "enum" && name == "Enum";
            // A subclass written in C may hold more than its base does.
            let fits = |contents: &Contents| {
                matches!(contents, Contents::Frozen | Contents::Output)
                    || base.is(&native)
                    || is_written_in_python(&base)
            };
            listed = listed.or_else(|| row?.contents.filter(fits).map(|contents| (contents, base.is(class))));
            let slots = class::declared_slots(&base).unwrap_or_default();
            own_slots.extend(slots.into_iter().map(|(name, descriptor)| (name.into_any(), descriptor)));
        }
        let is_bare = class::basic_size(&native) == class::basic_size(&py.get_type::<PyAny>());
        let (contents, is_exact) =
            listed.unwrap_or((if is_bare { Contents::Nothing } else { Contents::Foreign }, false));
        let overrides = |name: &Bound<'py, PyString>| {
            let member = |class| class_member(class, name).map(|member| Address::of(&member));
            member(class) != member(&native)
        };
        // Users who write their own pickling have said what counts.
        let obeys_rows = rows.iter().any(|row| row.is_read_directly || row.reader.is_some())
            && !self.has_users_pickling(class);
        let reader = rows.iter().find_map(|row| row.reader).filter(|_| obeys_rows);
        let is_read_directly = obeys_rows && rows.iter().any(|row| row.is_read_directly);
        let pickling = if is_enum || is_read_directly {
            Pickling::Inherited
        } else if overrides(intern!(py, "__reduce_ex__"))
            || overrides(intern!(py, "__reduce__"))
            || self.reducer(class).is_some()
        {
            Pickling::OwnReduce
        } else if overrides(intern!(py, "__getstate__")) {
            Pickling::OwnState
        } else {
            Pickling::Inherited
        };
        let bookkeeping = match contents {
            _ if is_enum => Bookkeeping::EnumMember,
            Contents::Fields(_) | Contents::Wrapper(_) | Contents::Memoizer => Bookkeeping::Wrapper,
            _ if obeys_rows && class_member(class, intern!(py, "__call__")).is_some() => Bookkeeping::Wrapper,
            _ => Bookkeeping::Instance,
        };
        let is_library = self.libraries.of_class(class).is_some();
        let has_identity = match contents {
            Contents::Fields(names) => names == ["cell_contents"],
            Contents::Frozen | Contents::MappingView | Contents::Output | Contents::Environment => false,
            _ if !is_library && is_written_in_python(class) && contents != Contents::Tuple => true,
            Contents::Nothing | Contents::Foreign | Contents::Wrapper(_) | Contents::Memoizer => {
                is_unhashable(class) || compares_by_identity(class)
            }
            _ => is_unhashable(class),
        };
        Layout {
            class: class.clone(),
            contents,
            is_exact,
            is_library,
            registration: Registration::of(class),
            has_identity,
            is_only_a_buffer: known::is_only_a_buffer(&module_name(&native), &qualname(&native)),
            scratch: rows.iter().flat_map(|row| row.scratch).copied().collect(),
            scratch_members: rows.iter().flat_map(|row| row.scratch_members).copied().collect(),
            hidden: rows.iter().map(|row| row.hidden).filter(|hidden| !hidden.is_empty()).collect(),
            reader,
            unwatched: rows.iter().find_map(|row| row.unwatched),
            is_described: obeys_rows,
            stores_plainly: Cell::new(None),
            may_have_padding: known::may_have_padding(&module_name(&native), &qualname(&native)),
            can_be_written_to: class_member(class, intern!(py, "write")).is_some(),
            pickling,
            bookkeeping,
            slots: own_slots,
        }
    }

    /// What `copyreg.pickle` has registered for the class.
    pub(crate) fn reducer(&self, class: &Bound<'py, PyType>) -> Option<Object<'py>> {
        let table = stored(&self.libraries.modules.get_item("copyreg").ok()??, "dispatch_table")?;
        table.cast::<pyo3::types::PyDict>().ok()?.get_item(class).ok()?
    }
}
