//! What CPython exports and PyO3 does not declare.

use std::ffi::{c_char, c_int, c_void};

use pyo3::ffi::{PyObject, PyTypeObject};

/// On Windows PyO3 links no import library, so a block of declarations has to name the DLL itself.
macro_rules! from_python_library {
    ([$($library:literal)*] $declarations:tt) => {
        $(
            #[cfg_attr(
                all(windows, not(target_arch = "x86"), python_library = $library),
                link(name = $library, kind = "raw-dylib")
            )]
            #[cfg_attr(
                all(windows, target_arch = "x86", python_library = $library),
                link(name = $library, kind = "raw-dylib", import_name_type = "undecorated")
            )]
        )*
        // SAFETY: the declarations are those of CPython's headers.
        unsafe extern "C" $declarations
    };
}

from_python_library!([
    "python311" "python312" "python313" "python314" "python315" "python314t" "python315t"
    "python311_d" "python312_d" "python313_d" "python314_d" "python315_d" "python314t_d" "python315t_d"
] {
    pub static mut PyMethod_Type: PyTypeObject;
    #[cfg(Py_3_15)]
    pub static mut PyLazyImport_Type: PyTypeObject;

    pub fn PySys_AddAuditHook(
        hook: unsafe extern "C" fn(*const c_char, *mut PyObject, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;

    #[cfg(Py_3_12)]
    pub fn PyDict_AddWatcher(
        callback: unsafe extern "C" fn(c_int, *mut PyObject, *mut PyObject, *mut PyObject) -> c_int,
    ) -> c_int;
    #[cfg(all(Py_3_12, not(Py_GIL_DISABLED)))]
    pub fn PyType_AddWatcher(callback: unsafe extern "C" fn(*mut PyObject) -> c_int) -> c_int;
    #[cfg(Py_3_12)]
    pub fn PyType_Watch(watcher: c_int, class: *mut PyObject) -> c_int;
    #[cfg(all(Py_3_12, not(Py_GIL_DISABLED)))]
    pub fn PyFunction_AddWatcher(
        callback: unsafe extern "C" fn(c_int, *mut PyObject, *mut PyObject) -> c_int,
    ) -> c_int;

    // On 32-bit Windows, "undecorated" takes one leading underscore off a function's name.
    #[cfg(not(Py_3_13))]
    #[cfg_attr(all(windows, target_arch = "x86"), link_name = "__PyType_Lookup")]
    pub fn _PyType_Lookup(class: *mut PyTypeObject, name: *mut PyObject) -> *mut PyObject;
    #[cfg(not(Py_3_13))]
    #[cfg_attr(all(windows, target_arch = "x86"), link_name = "__PyObject_LookupAttr")]
    pub fn _PyObject_LookupAttr(object: *mut PyObject, name: *mut PyObject, found: *mut *mut PyObject) -> c_int;
    #[cfg(Py_3_13)]
    #[cfg_attr(all(windows, target_arch = "x86"), link_name = "__PyType_LookupRef")]
    pub fn _PyType_LookupRef(class: *mut PyTypeObject, name: *mut PyObject) -> *mut PyObject;
    #[cfg_attr(all(windows, target_arch = "x86"), link_name = "__PyObject_GenericGetAttrWithDict")]
    pub fn _PyObject_GenericGetAttrWithDict(
        object: *mut PyObject,
        name: *mut PyObject,
        dict: *mut PyObject,
        suppress_attribute_error: c_int,
    ) -> *mut PyObject;
});
