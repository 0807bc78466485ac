package faultybroker

import "testing"

func TestComesBackWhileAnotherProcessHoldsACopyOfItsSocket(t *testing.T) {
	b, err := New(Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	inherited, err := b.listener.File()
	if err != nil {
		t.Fatal(err)
	}
	defer inherited.Close()
	b.Down()
	if err := b.Up(); err != nil {
		t.Error(err)
	}
}
