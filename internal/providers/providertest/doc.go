// Package providertest defines what a provider must do, as one suite that every
// provider passes ([Run]). It also has a provider that lives in memory
// ([NewMemory]) and a wrapper that makes any provider misbehave ([NewFaulty]).
package providertest
