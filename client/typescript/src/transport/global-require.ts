/**
 * Provides a global `require` from the moment this module loads until `removeGlobalRequire`.
 *
 * grpc-js is CommonJS. In an ESM bundle, esbuild passes its `require` of Node's built-ins to a
 * global `require`, and throws if there is none. The global does not stay, because other libraries
 * take it as a sign of CommonJS.
 */

const wasMissing = !("require" in globalThis);

if (wasMissing) Reflect.set(globalThis, "require", (id: string) => process.getBuiltinModule(id));

export function removeGlobalRequire(): void {
  if (wasMissing) Reflect.deleteProperty(globalThis, "require");
}
