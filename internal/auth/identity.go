package auth

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// identity is what an identity provider says of a person.
type identity struct {
	// subject is the issuer and its id for the person. Unlike an address, it is never reused.
	subject, name string
	// email and domain are set only if they are verified.
	email, domain string
	groups        []string
	// noGroups means that the claim is missing, and tooManyGroups that it was left out for its size.
	noGroups, tooManyGroups bool
}

const googleIssuer = "https://accounts.google.com"

func (c claims) identity(issuer, subject, groupsClaim string) identity {
	who := identity{subject: issuer + " " + subject, name: c.name(subject), groups: c.list(groupsClaim), noGroups: c[groupsClaim] == nil}
	var elsewhere claims
	who.tooManyGroups = who.noGroups && (c["hasgroups"] != nil || json.Unmarshal(c["_claim_names"], &elsewhere) == nil && elsewhere[groupsClaim] != nil)
	if email := c.list("email"); len(email) == 1 && strings.Trim(string(c["email_verified"]), `"`) == "true" {
		who.email, who.domain = email[0], email[0][strings.LastIndex(email[0], "@")+1:]
	}
	// Anyone who once had a company's address can keep a private Google account with it.
	if issuer == googleIssuer && len(c.list("hd")) == 0 {
		who.domain = ""
	}
	return who
}

// whyUnknown says what the provider left out that a rule needed, if anything.
func (who identity) whyUnknown(rules []GroupRule) (why, remedy string) {
	byGroup := slices.ContainsFunc(rules, func(r GroupRule) bool { return r.Group != "" })
	byAddress := slices.ContainsFunc(rules, func(r GroupRule) bool { return r.Group == "" })
	switch {
	case byGroup && who.tooManyGroups:
		return "the identity provider left its groups out because there are too many",
			"Ask an admin to have it send only the groups assigned to this application, or app roles."
	case byAddress && who.email == "":
		return "the identity provider does not say that its email address is verified", "Verify the address there, or ask an admin for a rule by group."
	case byGroup && who.noGroups:
		return "the identity provider sent no groups", "Ask an admin to check groups_claim, or to add a rule by email or domain."
	}
	return "", ""
}

// nameFor keeps a person's name for life, and never gives it to a second account.
func (s *Service) nameFor(ctx context.Context, who identity) (string, error) {
	people, err := s.store.People(ctx)
	if i := slices.IndexFunc(people, func(p Person) bool { return p.Subject == who.subject }); i >= 0 {
		return people[i].Name, nil
	}
	if slices.ContainsFunc(people, func(p Person) bool { return strings.EqualFold(p.Name, who.name) && p.Subject != "" }) {
		return fmt.Sprintf("%s (%.6s)", who.name, Secret(who.subject).Digest()), nil
	}
	return spelling(people, who.name, sameAddress), err
}

type claims map[string]json.RawMessage

// fillFrom adds what the ID token left out. An address and the word on whether it is
// verified are taken as a pair, so that one address never passes for verified by another.
func (c claims) fillFrom(userInfo claims) {
	for name, value := range userInfo {
		if c[name] == nil && name != "email_verified" {
			c[name] = value
		}
	}
	if userInfo["email"] != nil && userInfo["email_verified"] != nil {
		c["email"], c["email_verified"] = userInfo["email"], userInfo["email_verified"]
	}
}

// name is the email address, unless the provider says that anyone could have typed it.
func (c claims) name(subject string) string {
	verified := string(c["email_verified"])
	if email := c.list("email"); len(email) == 1 && email[0] != "" && verified != "false" && verified != `"false"` {
		return email[0]
	}
	return "oidc:" + subject
}

// list reads a claim that is a list of strings, or a single one.
func (c claims) list(claim string) []string {
	var one string
	if json.Unmarshal(c[claim], &one) == nil {
		return []string{one}
	}
	var many []string
	if json.Unmarshal(c[claim], &many) != nil {
		return nil
	}
	return many
}
