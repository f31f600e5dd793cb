//! The callbacks of Python operators. Each converts C lists to Python's, and calls the method of its
//! name on its context: an object of the package's `fast_path/custom_operators.py`.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

use smallvec::SmallVec;

use crate::array::DENSE;
use crate::frontend::{Handle, frontend, host};
use crate::python::{self, Object, Owned, integer, list, name, none, string, with_gil};

/// `MXCallbackList`.
#[repr(C)]
struct CallbackList {
    count: c_int,
    callbacks: *const *const c_void,
    contexts: *const *const c_void,
}

/// What the last callback of this thread has returned. The library copies it at once.
#[derive(Default)]
struct Returned {
    addresses: Vec<*const c_void>,
    names: Vec<CString>,
    numbers: Vec<c_int>,
}

thread_local!(static RETURNED: RefCell<Returned> = RefCell::default());

/// Makes the context of a `CustomOpProp` from an operator's name, keys and values.
static CREATOR: AtomicPtr<Object> = AtomicPtr::new(null_mut());

/// The tags of the arrays that a pass may write.
const OUTPUT: c_int = 1;
const INPUT_GRADIENT: c_int = 2;
const STATE: c_int = 4;

/// # Safety
/// `start` must point to `count` items if that is positive, for as long as the result is used.
unsafe fn items<'a, T>(start: *const T, count: c_int) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count > 0 { unsafe { std::slice::from_raw_parts(start, count as usize) } } else { &[] }
}

fn integers(numbers: &[c_int]) -> Option<Owned> {
    list(numbers.iter().copied().map(integer))
}

/// # Safety
/// Both lists must have `count` items, and each shape as many dimensions as its rank.
unsafe fn shapes(count: c_int, ranks: *const c_int, dims: *const *const c_int) -> Option<Owned> {
    // SAFETY: the caller's promise.
    unsafe {
        let pairs = items(dims, count).iter().zip(items(ranks, count));
        list(pairs.map(|(&dims, &rank)| integers(items(dims, rank))))
    }
}

/// Gives `work` the context's method, and returns a callback's status. The context reports a failure.
fn callback(
    context: &Object,
    name: impl FnOnce() -> Option<&'static Object>,
    work: impl FnOnce(&Object) -> Option<()>,
) -> c_int {
    with_gil(|| {
        let name = name();
        if name.and_then(|name| work(&*context.attribute(name)?)).is_some() {
            return 1;
        }
        let error = python::take_error();
        let [class, value, traceback] = error.each_ref().map(|it| it.as_deref().unwrap_or(none()));
        let report = || context.call_method(name!(c"report")?, &[name?, class, value, traceback]);
        if report().is_none() {
            python::print_error(context);
        }
        0
    })
}

/// The list owns the context until its first callback is called.
fn hand_over(context: Owned, callbacks: &[*const c_void], list: &mut CallbackList) {
    let context = context.into_raw().cast_const().cast();
    RETURNED.with_borrow_mut(|Returned { addresses, .. }| {
        addresses.clear();
        addresses.extend(callbacks.iter().copied().chain(callbacks.iter().map(|_| context)));
        let (callbacks, contexts) = addresses.split_at(callbacks.len());
        let count = callbacks.len() as c_int;
        *list = CallbackList { count, callbacks: callbacks.as_ptr(), contexts: contexts.as_ptr() };
    });
}

extern "C" fn delete(context: Owned) -> c_int {
    with_gil(|| python::apart_from_error(|| drop(context)));
    1
}

unsafe extern "C" fn create_properties(
    op_type: *const c_char,
    count: c_int,
    keys: *const *const c_char,
    values: *const *const c_char,
    made: &mut CallbackList,
) -> c_int {
    let callbacks = [
        delete as *const c_void,
        list_arguments as _,
        list_outputs as _,
        list_auxiliary_states as _,
        infer_shape as _,
        declare_backward_dependency as _,
        create_operator as _,
        infer_type as _,
        infer_storage_type as _,
        infer_storage_type_backward as _,
    ];
    // SAFETY: the library passes C strings, `count` in each list, and `register` has set the creator.
    with_gil(|| unsafe {
        let creator = &*CREATOR.load(Ordering::Relaxed);
        let text = |&text: &*const c_char| string(CStr::from_ptr(text));
        let texts = |start| list(items(start, count).iter().map(text));
        let create = || creator.call(&[&*text(&op_type)?, &*texts(keys)?, &*texts(values)?]);
        let Some(context) = create() else {
            python::print_error(creator);
            return 0;
        };
        hand_over(context, &callbacks, made);
        1
    })
}

fn list_names(method: &Object, out: &mut *const *const c_void) -> Option<()> {
    let listed = method.call(&[])?.to_tuple()?;
    let listed =
        listed.items().map(|name| name.with_text(CStr::to_owned)).collect::<Option<_>>()?;
    RETURNED.with_borrow_mut(|Returned { addresses, names, .. }| {
        *names = listed;
        addresses.clear();
        addresses.extend(names.iter().map(|name| name.as_ptr().cast()).chain([null()]));
        *out = addresses.as_ptr();
    });
    Some(())
}

extern "C" fn list_arguments(out: &mut *const *const c_void, context: &Object) -> c_int {
    callback(context, || name!(c"list_arguments"), |method| list_names(method, out))
}

extern "C" fn list_outputs(out: &mut *const *const c_void, context: &Object) -> c_int {
    callback(context, || name!(c"list_outputs"), |method| list_names(method, out))
}

extern "C" fn list_auxiliary_states(out: &mut *const *const c_void, context: &Object) -> c_int {
    callback(context, || name!(c"list_auxiliary_states"), |method| list_names(method, out))
}

unsafe extern "C" fn infer_shape(
    count: c_int,
    ranks: *mut c_int,
    dims: *mut *const c_int,
    context: &Object,
) -> c_int {
    // SAFETY: the library passes `count` shapes, and lets us replace them.
    let infer = |method: &Object| unsafe {
        let inferred = method.call(&[&*shapes(count, ranks, dims)?])?.to_tuple()?;
        let inferred = inferred.items().take(count as usize).map(Object::to_integers);
        let inferred: SmallVec<[SmallVec<[c_int; 6]>; 4]> = inferred.collect::<Option<_>>()?;
        RETURNED.with_borrow_mut(|Returned { numbers, .. }| {
            numbers.clear();
            numbers.extend(inferred.iter().flatten());
            let mut start = numbers.as_ptr();
            for (index, shape) in inferred.iter().enumerate() {
                (*ranks.add(index), *dims.add(index)) = (shape.len() as c_int, start);
                start = start.add(shape.len());
            }
        });
        Some(())
    };
    callback(context, || name!(c"infer_shape"), infer)
}

/// Replaces codes by the method's answer to them and to `more`.
///
/// # Safety
/// `codes` must point to `count` items.
unsafe fn infer_codes(
    method: &Object,
    count: c_int,
    codes: *mut c_int,
    more: &[&Object],
) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let given = integers(items(codes, count))?;
        let inferred = method.call(&[&[&*given], more].concat())?.to_tuple()?;
        for (index, code) in inferred.items().take(count as usize).enumerate() {
            *codes.add(index) = code.to_integer()?;
        }
    }
    Some(())
}

unsafe extern "C" fn infer_type(count: c_int, codes: *mut c_int, context: &Object) -> c_int {
    // SAFETY: the library passes `count` codes.
    let infer = |method: &Object| unsafe { infer_codes(method, count, codes, &[]) };
    callback(context, || name!(c"infer_type"), infer)
}

unsafe extern "C" fn infer_storage_type(
    count: c_int,
    codes: *mut c_int,
    context: &Object,
) -> c_int {
    // SAFETY: the library passes `count` codes.
    let infer = |method: &Object| unsafe { infer_codes(method, count, codes, &[]) };
    callback(context, || name!(c"infer_storage_type"), infer)
}

unsafe extern "C" fn infer_storage_type_backward(
    count: c_int,
    codes: *mut c_int,
    tags: *const c_int,
    context: &Object,
) -> c_int {
    // SAFETY: the library passes `count` codes and tags.
    let infer = |method: &Object| unsafe {
        infer_codes(method, count, codes, &[&*integers(items(tags, count))?])
    };
    callback(context, || name!(c"infer_storage_type_backward"), infer)
}

/// The library numbers the three lists from 0 on, which the context relies on.
extern "C" fn declare_backward_dependency(
    _output_gradients: *const c_int,
    _inputs: *const c_int,
    _outputs: *const c_int,
    count: &mut c_int,
    out: &mut *const c_int,
    context: &Object,
) -> c_int {
    let declare = |method: &Object| {
        let declared = method.call(&[])?.to_integers()?;
        RETURNED.with_borrow_mut(|Returned { numbers, .. }| {
            *numbers = declared;
            (*count, *out) = (numbers.len() as c_int, numbers.as_ptr());
        });
        Some(())
    };
    callback(context, || name!(c"declare_backward_dependency"), declare)
}

unsafe extern "C" fn create_operator(
    device: *const c_char,
    count: c_int,
    dims: *const *const c_int,
    ranks: *const c_int,
    dtypes: *const c_int,
    made: &mut CallbackList,
    context: &Object,
) -> c_int {
    // SAFETY: the library passes a C string, and `count` shapes and types.
    let create = |method: &Object| unsafe {
        let (device, shapes) = (string(CStr::from_ptr(device))?, shapes(count, ranks, dims)?);
        let instance = method.call(&[&device, &shapes, &*integers(items(dtypes, count))?])?;
        hand_over(
            instance,
            &[delete as _, compute::<OUTPUT> as _, compute::<INPUT_GRADIENT> as _],
            made,
        );
        Some(())
    };
    callback(context, || name!(c"create_operator"), create)
}

/// The pass that makes the arrays with the tag `MADE`. It takes over the handles.
unsafe extern "C" fn compute<const MADE: c_int>(
    count: c_int,
    handles: *const Handle,
    tags: *const c_int,
    requests: *const c_int,
    is_training: c_int,
    context: &Object,
) -> c_int {
    // SAFETY: the library passes `count` handles and tags, and a request for each array that is made.
    let run = |method: &Object| unsafe {
        let (frontend, tags) = (frontend()?, items(tags, count));
        let (host, is_numpy) = (frontend.host, context.attribute(name!(c"is_numpy")?)?.is_true()?);
        let wrap = |(&handle, &tag): (&Handle, &c_int)| {
            let mut storage = DENSE;
            // As in the frontend, a forward pass of `mx.np` takes any array as dense.
            if !(is_numpy && MADE == OUTPUT) {
                host.check((host.library.MXNDArrayGetStorageType)(handle, &mut storage))?;
            }
            // An array that was not declared as a dependency has no storage.
            frontend.family(is_numpy).wrap(
                handle,
                storage.max(DENSE),
                [MADE, STATE].contains(&tag),
                host,
            )
        };
        let tagged =
            |tag| items(handles, count).iter().zip(tags).filter(move |pair| *pair.1 == tag);
        let arrays = python::tuple((0..STATE + 1).map(|tag| list(tagged(tag).map(wrap))))?;
        let requests = integers(items(requests, tagged(MADE).count() as c_int))?;
        method.call(&[&arrays, &requests, &*integer(is_training)?]).map(drop)
    };
    callback(context, || if MADE == OUTPUT { name!(c"forward") } else { name!(c"backward") }, run)
}

/// Takes an operator's name, and the function that makes the contexts of all operators.
pub extern "C" fn register_custom(_: &Object, arguments: &Object) -> Option<Owned> {
    let (host, arguments) = (host()?, arguments.to_tuple()?);
    let [name, creator] = arguments.unpack()?;
    CREATOR.store(creator.own().into_raw().cast(), Ordering::Relaxed);
    // SAFETY: it takes a C string and a function of this type.
    let register = |name: &CStr| unsafe {
        (host.library.MXCustomOpRegister)(name.as_ptr(), create_properties as *const c_void)
    };
    host.check(name.with_text(register)?).map(|()| none().own())
}
