#include "ext/record/automatic.h"
#include "ext/record/hooks.h"
#include "ext/record/nested_timer.h"
#include "ext/record/site_sampler.h"
#include "support/system.h"

static PyObject *current_run(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    ws_py_recorder *recorder = ws_py_current_recorder();
    return Py_NewRef(recorder->run ? (PyObject *)recorder : Py_None);
}

static PyObject *count(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t positional,
                       PyObject *keywords) {
    /* An amount's __float__ may let another thread finish the run. */
    PyObject *recorder = Py_NewRef((PyObject *)ws_py_current_recorder());
    PyObject *result = ws_py_run_count((ws_py_recorder *)recorder, args, positional, keywords);
    Py_DECREF(recorder);
    return result;
}

static PyObject *is_disabled(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(ws_env_flag("WATTSPAN_DISABLE"));
}

static PyObject *queue_warning(PyObject *Py_UNUSED(module), PyObject *message) {
    const char *text = PyUnicode_AsUTF8AndSize(message, NULL);
    if (!text)
        return NULL;
    ws_py_queue_warning(text, NULL);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"count", WS_METHOD(count), METH_FASTCALL | METH_KEYWORDS,
     "count(**amounts)\n--\n\nRun.count() on current_run(). With no run it does nothing."},
    {"timer", WS_METHOD(ws_py_current_run_timer), METH_FASTCALL | METH_KEYWORDS,
     "timer(name, step=None, *, accumulate=None, all_ranks=None, sync=None, metadata=None)\n--\n\n"
     "A timer that finds current_run() at each start. With no run it only measures."},
    {"current_run", current_run, METH_NOARGS, NULL},
    {"runs_of_this_thread", ws_py_runs_of_this_thread, METH_NOARGS, NULL},
    {"is_disabled", is_disabled, METH_NOARGS, NULL},
    {"queue_warning", queue_warning, METH_O, NULL},
    {"gpu_in_use", ws_py_gpu_in_use, METH_O, NULL},
    {"sample_sites", ws_py_sample_sites, METH_VARARGS, NULL},
    {"stop_sampling_sites", ws_py_stop_sampling_sites, METH_NOARGS, NULL},
    {"catch_worker_spans", ws_py_catch_worker_spans, METH_NOARGS, NULL},
    {"take_worker_spans", ws_py_take_worker_spans, METH_NOARGS, NULL},
    {"csv_cell", ws_py_csv_cell, METH_O, NULL},
    {0}};

PyMODINIT_FUNC PyInit__record(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "wattspan._record",
                                     .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && !(ws_py_set_up_tasks() && ws_py_add_timer_type(module) &&
                    ws_py_add_current_run_timer_type(module) && ws_py_add_recorder_type(module) &&
                    ws_py_add_ready_type(module) && ws_py_add_nested_timer_type(module) &&
                    ws_py_add_nested_block_type(module) && ws_py_add_hooks(module) &&
                    PyModule_AddObjectRef(module, "HAS_CORE", Py_True) == 0 &&
                    PyModule_AddStringConstant(module, "VERSION", WATTSPAN_VERSION) == 0))
        Py_CLEAR(module);
    return module;
}
