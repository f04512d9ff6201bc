// Runs before the C++ tests in WebAssembly, which otherwise see nothing of the machine.
Module.threads = require("node:os").availableParallelism();
Module.preRun = () => Object.assign(ENV, process.env);
