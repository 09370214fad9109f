package testserver

import "fmt"

// Promtool returns the path of Prometheus's tool for checking rules.
func Promtool() (string, error) {
	path, err := find("promtool")
	if err != nil {
		return "", fmt.Errorf("promtool: %w", err)
	}
	return path, nil
}
