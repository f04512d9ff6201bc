export { default } from "./engine-simd.js";
