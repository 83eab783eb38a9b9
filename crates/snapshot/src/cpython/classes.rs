//! Facts about classes that take no user code to learn.

use livescope_namespace::Evaluate;
use livescope_namespace::cpython::attribute;
use livescope_runtime::Once;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyType};

/// The class's C structure. Only fields that do not change after its creation may be relied on.
pub(crate) fn slots<'a>(class: &'a Bound<'_, PyType>) -> &'a ffi::PyTypeObject {
    // SAFETY: the class is live for as long as the reference is.
    unsafe { &*class.as_type_ptr() }
}

/// Whether no attribute of the class can be set.
#[inline]
pub(crate) fn is_immutable(class: &Bound<'_, PyType>) -> bool {
    // SAFETY: the class is live, and the call cannot fail.
    unsafe { ffi::PyType_HasFeature(class.as_type_ptr(), ffi::Py_TPFLAGS_IMMUTABLETYPE) != 0 }
}

/// Whether a `class` statement, or a call to `type`, made it. All of those share one traversal routine.
pub(crate) fn is_written_in_python(class: &Bound<'_, PyType>) -> bool {
    static SAMPLE: Once<Option<Py<PyType>>> = Once::new();
    let py = class.py();
    let sample = SAMPLE.get_or_init(py, || {
        py.get_type::<PyType>()
            .call1(("Sample", (), PyDict::new(py)))
            .ok()?
            .cast_into()
            .ok()
            .map(Bound::unbind)
    });
    let routine = |class| slots(class).tp_traverse.map(|routine| routine as usize);
    sample.as_ref().is_some_and(|sample| routine(sample.bind(py)) == routine(class))
}

/// The nearest base written in C, which decides what an instance holds besides its dictionary and slots.
pub(crate) fn native_base<'py>(class: &Bound<'py, PyType>) -> Bound<'py, PyType> {
    let mut class = class.clone();
    while is_written_in_python(&class) {
        // SAFETY: such a class always has a base, which it owns.
        class = unsafe { PyType::from_borrowed_type_ptr(class.py(), slots(&class).tp_base) };
    }
    class
}

pub(crate) fn is_descriptor(member: &Bound<'_, PyAny>) -> bool {
    slots(&member.get_type()).tp_descr_get.is_some()
}

/// Whether it wins over an instance's dictionary.
pub(crate) fn is_data_descriptor(member: &Bound<'_, PyAny>) -> bool {
    is_descriptor(member) && slots(&member.get_type()).tp_descr_set.is_some()
}

pub(crate) fn is_slot(member: &Bound<'_, PyAny>) -> bool {
    member.get_type_ptr() == &raw mut ffi::PyMemberDescr_Type
}

pub(crate) fn is_native_getter(member: &Bound<'_, PyAny>) -> bool {
    member.get_type_ptr() == &raw mut ffi::PyGetSetDescr_Type
}

/// An attribute that is merely stored.
pub(crate) fn stored<'py>(object: &Bound<'py, PyAny>, name: &str) -> Option<Bound<'py, PyAny>> {
    attribute(object, &PyString::intern(object.py(), name), Evaluate::None).ok()?.found()
}

pub(crate) fn stored_text(object: &Bound<'_, PyAny>, name: &str) -> Option<String> {
    text(&stored(object, name)?)
}

pub(crate) fn text(object: &Bound<'_, PyAny>) -> Option<String> {
    Some(object.cast::<PyString>().ok()?.to_string_lossy().into_owned())
}

/// What `type` itself gives for an attribute of a class, whatever its metaclass does.
fn class_text(class: &Bound<'_, PyType>, name: &Bound<'_, PyString>) -> String {
    let getter = livescope_namespace::cpython::class_member(&class.py().get_type::<PyType>(), name);
    let value = getter.and_then(|getter| super::guard::Probe::Field(getter.as_borrowed()).read(class));
    value.as_ref().and_then(text).unwrap_or_default()
}

pub(crate) fn qualname(class: &Bound<'_, PyType>) -> String {
    class_text(class, livescope_runtime::intern!(class.py(), "__qualname__"))
}

pub(crate) fn module_name(class: &Bound<'_, PyType>) -> String {
    class_text(class, livescope_runtime::intern!(class.py(), "__module__"))
}
