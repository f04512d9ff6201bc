"""llama.cpp as an oracle."""

import contextlib
import ctypes
import os

import llama_cpp as api
import numpy as np


@api.llama_log_callback
def _discard(*_):
    pass


def llama_logits(path, tokens, context=512, float32_cache=False):
    """After each of the tokens, as [tokens, vocabulary]."""
    api.llama_log_set(_discard, ctypes.c_void_p())
    api.llama_backend_init()
    with contextlib.ExitStack() as stack:
        model = api.llama_model_load_from_file(os.fsencode(path), api.llama_model_default_params())
        assert model, f"llama.cpp refuses {path}"
        stack.callback(api.llama_model_free, model)

        options = api.llama_context_default_params()
        options.n_ctx = options.n_batch = options.n_ubatch = context
        options.n_threads = options.n_threads_batch = 1
        options.flash_attn_type = api.LLAMA_FLASH_ATTN_TYPE_DISABLED  # It would add up values in float16.
        if float32_cache:
            options.type_k = options.type_v = api.GGML_TYPE_F32
        state = api.llama_init_from_model(model, options)
        assert state
        stack.callback(api.llama_free, state)

        batch = api.llama_batch_init(len(tokens), 0, 1)
        stack.callback(api.llama_batch_free, batch)
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i], batch.logits[i] = token, i, True
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
        assert api.llama_decode(state, batch) == 0
        vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        return np.ctypeslib.as_array(api.llama_get_logits(state), (len(tokens), vocabulary)).copy()
